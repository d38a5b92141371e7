package resilientgrpc

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/layers/retry"
	"github.com/resilient/resilient/retrypolicy"
)

// pushbackKey is the trailer in which a server says when, or not, to try again.
const pushbackKey = "grpc-retry-pushback-ms"

// Classify is the default rule for what a call's error means.
//
// Unavailable, DeadlineExceeded, Internal, Unknown and DataLoss are failures. So
// is ResourceExhausted if the server says when to try again; otherwise it may be
// an oversized message, and like Canceled is ignored. The rest are answers.
func Classify(err error) command.Class {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.Unknown, codes.DataLoss:
		return command.Failure
	case codes.ResourceExhausted:
		if _, asked := retry.AskedWait(err); asked {
			return command.Failure
		}
		return command.Ignore
	case codes.Canceled:
		return command.Ignore
	}
	return command.Answer
}

// mark tells the retry layer whether and when an attempt's error may be retried.
func mark(err error, trailer metadata.MD) error {
	code, pushback := status.Code(err), trailer[pushbackKey]
	switch {
	case code == codes.Unavailable && len(pushback) == 0:
		return err
	case (code == codes.Unavailable || code == codes.ResourceExhausted) && len(pushback) == 1:
		if ms, bad := strconv.ParseInt(pushback[0], 10, 64); bad == nil && ms >= 0 {
			return retrypolicy.After(err, time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond)
		}
	}
	return retrypolicy.Permanent(err)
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
	}
	return codes.Unavailable
}
