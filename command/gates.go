package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

// This file has the gates. Each adds what it grants to the lease, and notes the
// event of its refusal. Their order is in [lease.admit].

// manner is how an attempt asks for admission.
type manner uint8

const (
	atOnce   manner = 0
	mayProbe manner = 1 << iota // a circuit that is not closed may let it through
	mayWait                     // for a quota, a turn or a permit

	waiting = mayProbe | mayWait
)

// patience returns how long a gate may count on.
func (l *lease) patience(how manner) time.Duration {
	if how&mayWait == 0 {
		return 0
	}
	return l.deadline - l.now
}

// isSureRefused gives s the rejection of an attempt that its circuit is sure to
// refuse. That spares a flood of them the lease and the clock.
func (c *call[In, Out]) isSureRefused(t *try, s *status) bool {
	reason := t.home.Circuit.Refusal()
	if reason == nil {
		return false
	}
	s.verdict, s.err, s.took = rejected, c.cmd.entry.rejection(c.partition, reason), t.home.Circuit.RefusalDelay()
	c.tell(events.CircuitRejected, t.number, 0, s.err)
	return true
}

func (l *lease) passCircuit(ctx context.Context, how manner) (err error) {
	l.gate = events.CircuitRejected
	if how&mayProbe == 0 {
		l.ticket, err = l.part.Circuit.AdmitNoProbe(ctx, l.now)
	} else {
		l.ticket, err = l.part.Circuit.Admit(ctx, l.now)
	}
	return err
}

// autoPatience stands in for a time limit of auto at the quota, which waits for
// half of it. Otherwise a long pause would turn a quick 429 into a hang.
const autoPatience = time.Minute

func (l *lease) passQuota(ctx context.Context, s *snapshot, how manner) error {
	name := l.paceName()
	if name == "" {
		return nil
	}
	l.gate = events.QuotaRejected
	left := l.patience(how)
	if s.Timeout.Limit == timeout.AutoLimit {
		left = min(left, autoPatience)
	}
	pass, err := l.entry.group.quotas.Wait(ctx, name, left)
	l.pass = &pass
	l.readClock()
	return err
}

func (l *lease) passRateLimit(ctx context.Context, s *snapshot, cost int, how manner) (err error) {
	l.gate = events.RateLimited
	if _, free := l.part.Bulkhead.Load(); !free && how&mayWait == 0 {
		l.gate = events.BulkheadRejected
		return bulkhead.ErrFull // now, because a fleet's tokens cannot be given back
	}
	defer l.readClock()
	l.turn, err = l.entry.group.takeTurn(ctx, s, l.partition, cost, l.patience(how))
	return err
}

func (l *lease) passBulkhead(ctx context.Context, how manner) (err error) {
	l.gate = events.BulkheadRejected
	if how&mayWait == 0 {
		var free bool
		if l.permit, free = l.part.Bulkhead.TryAdmit(l.now, l.deadline); !free {
			return bulkhead.ErrFull
		}
		return nil
	}
	if l.owed {
		l.permit, err = l.part.Bulkhead.Readmit(ctx, l.now, l.deadline)
	} else {
		l.permit, err = l.part.Bulkhead.Admit(ctx, l.now, l.deadline)
	}
	if err == nil {
		l.now = l.permit.At()
	}
	return err
}

// passChaos refuses nothing. Its fault takes the place of Run, within the time limit.
func (l *lease) passChaos(s *snapshot) {
	if f := s.Chaos.Draw(); f != (chaos.Fault{}) {
		l.fault = new(f)
	}
}

// refused returns the status of an attempt that a gate refused for that reason.
func (l *lease) refused(ctx context.Context, reason error) status {
	if ctx.Err() != nil {
		return status{verdict: interrupted, err: reason}
	}
	s := status{verdict: rejected, err: l.entry.rejection(l.partition, reason)}
	switch l.gate {
	case events.CircuitRejected:
		s.took = l.part.Circuit.RefusalDelay()
		if reason == circuit.ErrThrottled { //nolint:errorlint // Admit returns it bare
			l.gate = events.CircuitThrottled
		}
	case events.QuotaRejected:
		if limited, ok := errors.AsType[*ratelimit.LimitedError](reason); ok { // retry may wait longer
			s.verdict, s.err = throttled, retrypolicy.After(s.err, limited.RetryAfter())
		}
	case events.BulkheadRejected:
		s.took = l.part.Bulkhead.RefusalTime() - (l.entry.reg.clock.Now() - l.now)
	}
	return s
}

// isSlowedAt reports whether a pause or a pace would make the call wait at an endpoint.
func (c *call[In, Out]) isSlowedAt(endpoint string) bool {
	quotas, quota := &c.cmd.entry.group.quotas, c.quota
	if quotas.Idle() {
		return false
	}
	if quota != "" {
		quota = endpoint + "/" + quota
	}
	return quotas.Left(paceName(endpoint, quota, c.request)) > 0
}
