package resilientgrpc

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/layers/retry"
)

// pushbackKey is the trailer in which a server says when, or not, to try again.
const pushbackKey = "grpc-retry-pushback-ms"

// Classify is the default rule for what a server's error means.
//
// Unavailable, DeadlineExceeded, Internal, Unknown and DataLoss are failures.
// ResourceExhausted with pushback is throttling; without, it may be an oversized
// message, and like Canceled is ignored. The rest are answers.
func Classify(err error) command.Class {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.Unknown, codes.DataLoss:
		return command.Failure
	case codes.ResourceExhausted:
		if _, asked := retry.AskedWait(err); asked {
			return command.Throttled
		}
		return command.Ignore
	case codes.Canceled:
		return command.Ignore
	}
	return command.Answer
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

// codeOf returns the code for an error that a layer made.
func codeOf(err error) codes.Code {
	if _, panicked := errors.AsType[*command.PanicError](err); panicked {
		return codes.Internal
	}
	switch {
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	case status.Code(err) == codes.Canceled: // the connection was closed
		return codes.Canceled
	}
	if _, quotaSpent := retry.AskedWait(err); quotaSpent {
		return codes.ResourceExhausted
	}
	return codes.Unavailable
}
