package resilientgrpc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/retrypolicy"
)

// ErrOutcomeUnknown matches the error of a write that was refused, as with
// AlreadyExists or NotFound, after an earlier attempt whose answer was lost. That
// attempt may have succeeded, and be the reason for the refusal. It is the same
// error as [resilient.ErrOutcomeUnknown].
var ErrOutcomeUnknown = resilient.ErrOutcomeUnknown

// judge records that attempt t, made under ctx, failed with err. It returns the
// error for the command, with marks that say what err means and what may follow.
func (r *rpc) judge(ctx context.Context, t *try, err error) error {
	t.err, t.marked = err, err
	if ended(ctx) {
		return r.judgeStopped(ctx, t)
	}
	defer r.latest.Store(t)
	code := status.Code(err)
	switch {
	case code == codes.Unavailable && r.neverConnected(t):
		r.effects.Unsent()
		r.link.refused()
		return command.NotSent(err)
	case r.madeHere(t):
		r.effects.Unsent()
		t.wire.excused()
		return command.Classified(err, command.Ignore)
	case code == codes.DeadlineExceeded && len(t.trailer) == 0: // a limit beneath ours, as in a service config
		t.wire.timedOut()
	case code != codes.Canceled || len(t.trailer) > 0: // gRPC replaces a broken connection by itself
		t.wire.answered()
	}
	wait, pushback := pushbackOf(err, t.trailer)
	t.marked = mark(err, wait, pushback)
	if !isRefusal(code) {
		r.lost.Store(t)
		return t.marked
	}
	othersInDoubt := r.effects.Refused()
	switch {
	case othersInDoubt && !r.readOnly:
		return r.judgeDoubtful(t, wait, pushback)
	case pushback && r.resendIfRefused:
		return command.Refused(t.marked)
	}
	return t.marked
}

// judgeStopped is judge for an attempt that was told to stop. Its error only
// echoes that, so the command decides what follows.
func (r *rpc) judgeStopped(ctx context.Context, t *try) error {
	if r.neverConnected(t) {
		r.effects.Unsent()
		return command.NotSent(t.err)
	}
	if ctx.Err() == nil || errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		r.lost.Store(nil)
		t.wire.timedOut()
	}
	return t.err
}

// judgeDoubtful is judge for a refusal that another attempt may have caused. The
// caller gets that attempt's code, as it would have without a second one.
func (r *rpc) judgeDoubtful(t *try, wait time.Duration, pushback bool) error {
	code := codes.DeadlineExceeded // it passed a time limit, or is still under way
	if lost := r.lost.Load(); lost != nil {
		code = status.Code(lost.err)
	}
	refusal := status.Convert(t.err)
	err := fmt.Errorf("%w, and a later one got %s: %s", ErrOutcomeUnknown, refusal.Code(), refusal.Message())
	t.err = &statusError{status.New(code, err.Error()), err}
	if pushback {
		t.marked = markWait(t.err, wait)
		return command.Classified(t.marked, command.Throttled)
	}
	t.marked = t.err
	return command.Classified(t.err, command.Ignore)
}

// isRefusal reports whether code says that the server did nothing, for a reason
// that may depend on what was done before.
func isRefusal(code codes.Code) bool {
	switch code {
	case codes.AlreadyExists, codes.NotFound, codes.FailedPrecondition, codes.Aborted, codes.OutOfRange,
		codes.ResourceExhausted, codes.PermissionDenied, codes.Unauthenticated:
		return true
	}
	return false
}

// neverConnected reports whether t failed for want of a connection. gRPC names
// the peer of an attempt that got one, but only at its end, and only if later
// interceptors pass the options on. So the other signs must agree.
func (r *rpc) neverConnected(t *try) bool {
	if r.cc == nil || t.peer.Addr != nil || t.opened || t.wire.server.Load() != nil {
		return false
	}
	state := r.cc.GetState() // it changes just after calls begin to fail
	return state == connectivity.TransientFailure || state == connectivity.Connecting
}

// madeHere reports whether t's error is the caller's own fault, and says nothing
// about the server: bad metadata or credentials, or a request that cannot be encoded.
func (r *rpc) madeHere(t *try) bool {
	if r.cc == nil || len(t.trailer) > 0 {
		return false
	}
	s := status.Convert(t.err)
	if t.peer.Addr == nil {
		return s.Code() != codes.Unavailable && s.Code() != codes.DeadlineExceeded
	}
	return s.Code() == codes.Internal &&
		(strings.HasPrefix(s.Message(), "grpc: error while marshaling") || strings.HasPrefix(s.Message(), "grpc: error while compressing"))
}

// mark tells the retry layer whether and when a server's error may be retried.
func mark(err error, wait time.Duration, pushback bool) error {
	switch {
	case pushback:
		return markWait(err, wait)
	case status.Code(err) == codes.Unavailable:
		return err
	}
	return retrypolicy.Permanent(err)
}

func markWait(err error, wait time.Duration) error {
	if wait < 0 {
		return retrypolicy.Permanent(retrypolicy.After(err, 0))
	}
	return retrypolicy.After(err, wait)
}

// ended reports whether ctx has ended. Like gRPC, it does not wait for the timer
// of a deadline that has passed.
func ended(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return ctx.Err() != nil || limited && time.Until(deadline) <= 0
}
