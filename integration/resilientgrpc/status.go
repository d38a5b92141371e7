package resilientgrpc

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
)

// pushbackKey is the trailer in which a server says when, or not, to try again.
const pushbackKey = "grpc-retry-pushback-ms"

// Classify is the default rule for what a server's error means.
//
// Unavailable, DeadlineExceeded, Internal, Unknown and DataLoss are failures.
// ResourceExhausted is throttling, unless it is for an oversized message, which
// like Canceled is ignored. The rest are answers.
func Classify(err error) command.Class {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.Unknown, codes.DataLoss:
		return command.Failure
	case codes.ResourceExhausted:
		if _, asked := retrypolicy.AskedWait(err); asked || !oversized(err) {
			return command.Throttled
		}
		return command.Ignore
	case codes.Canceled:
		return command.Ignore
	}
	return command.Answer
}

// oversizedTexts are how the implementations of gRPC refuse a message for its size.
var oversizedTexts = []string{"larger than max", "exceeds maximum size", "message size", "too large"}

func oversized(err error) bool {
	message := status.Convert(err).Message()
	return slices.ContainsFunc(oversizedTexts, func(text string) bool { return strings.Contains(message, text) })
}

// pushbackOf returns the wait that the server asked for with err, if it did. A
// negative one means never, as does a trailer that cannot be read.
func pushbackOf(err error, trailer metadata.MD) (wait time.Duration, asked bool) {
	s := status.Convert(err)
	if s.Code() != codes.Unavailable && s.Code() != codes.ResourceExhausted {
		return 0, false
	}
	if values := trailer[pushbackKey]; len(values) > 0 {
		ms, bad := strconv.ParseInt(values[0], 10, 64)
		if bad != nil || ms < 0 || len(values) > 1 {
			return -1, true
		}
		return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, true
	}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration(), true
		}
	}
	return 0, false
}

// statusError is a gRPC status that still matches the error behind it.
type statusError struct {
	status *status.Status
	err    error
}

func (e *statusError) GRPCStatus() *status.Status { return e.status }
func (e *statusError) Unwrap() error              { return e.err }

func (e *statusError) Error() string {
	return "rpc error: code = " + e.status.Code().String() + " desc = " + e.err.Error()
}

// callError returns the error of a call whose last finished attempt was last,
// which may be nil. The server's status comes back as the server sent it.
func callError(err error, last *try) error {
	switch {
	case err == nil:
		return nil
	case last == nil || last.err == nil:
		return &statusError{status.New(codeOf(err), err.Error()), err}
	case errors.Is(last.marked, err): // no layer stepped in
		return last.err
	}
	return &statusError{status.Convert(last.err), err}
}

// asRun returns the error of a stream that was opened, such that command.NotRun is
// false, whatever a later interceptor's error says of a command of its own.
func asRun(err error) error {
	if !command.NotRun(err) {
		return err
	}
	return &statusError{status.Convert(err), errs.MarkNotRun(err, false)}
}

// codeOf returns the code for an error that a layer made.
func codeOf(err error) codes.Code {
	switch kind := adapter.KindOf(err); {
	case kind == adapter.Panicked:
		return codes.Internal
	case kind == adapter.TimedOut:
		return codes.DeadlineExceeded
	case kind == adapter.Canceled, status.Code(err) == codes.Canceled: // or the connection was closed
		return codes.Canceled
	case kind == adapter.Throttled:
		return codes.ResourceExhausted
	}
	return codes.Unavailable
}

// Status returns the status with which a handler should answer for a command's
// error, as in "return nil, resilientgrpc.Status(err).Err()".
//
// A timeout is DeadlineExceeded, a cancellation Canceled and a panic Internal. A
// rejection is Unavailable, with a RetryInfo if it suggests a wait. It is never
// ResourceExhausted, which would tell the client that the handler has done nothing.
// A write that matches [ErrOutcomeUnknown] is Unknown. These messages name no
// command or host. Any other error, and nil, is left to status.Convert.
func Status(err error) *status.Status {
	if errors.Is(err, ErrOutcomeUnknown) {
		return status.New(codes.Unknown, "the call may have succeeded")
	}
	switch adapter.KindOf(err) {
	case adapter.Other:
		return status.Convert(err)
	case adapter.Panicked:
		return status.New(codes.Internal, "internal error")
	case adapter.Canceled:
		return status.New(codes.Canceled, "the call was canceled")
	case adapter.TimedOut:
		return status.New(codes.DeadlineExceeded, "a dependency took too long")
	}
	s := status.New(codes.Unavailable, "a dependency is unavailable")
	if wait, _ := adapter.RetryAfter(err); wait > 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}) // fails only for OK
	}
	return s
}
