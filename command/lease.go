package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/balance"
	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/internal/layers/bucket"
	"github.com/resilient/resilient/internal/layers/permits"
	"github.com/resilient/resilient/internal/layers/retry"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/timeout"
)

// try says which attempt of a call this is, and where it goes.
type try struct {
	number int // from 1
	part   *partition
	until  time.Duration // when timeout.total ends
	tried  endpointSet   // which this attempt must not go to
	atOnce bool          // it must not be held by the circuit
	joins  bool          // it will share a run that has begun, and so needs no turn or permit
	barred endpointSet   // which no later attempt may go to either
}

// A lease is an attempt's admission to a partition: the circuit's ticket, the
// deadline and, after acquire, a turn of the rate limit and a permit. Its holder
// gives all of that back with finish or release; a second call does nothing. A
// lease may move to another goroutine, and may outlive its call.
type lease struct {
	origin
	part       *partition // nil once the lease has ended
	ticket     breaker.Ticket
	turn       bucket.Turn
	now        time.Duration // the latest reading of the registry's clock
	deadline   time.Duration
	until      time.Duration // when timeout.total ends
	quota      string
	endpoint   *balance.Endpoint // nil unless the command has endpoints
	index      uint8             // of the endpoint in the Spec
	failedOver bool              // it is not the endpoint that the call would have liked
	sent       bool              // Run was started
	stream     *stream.Stream    // of the run, if the command streams
	permit     bool
	opened     bool // the stream is open
	finished   bool // finish has returned
	inUse      bool // the lease keeps the partition from being dropped
}

// admit starts the attempt's time, and asks the partition's circuit for a ticket.
// The circuit may hold the caller first. With an error, the lease holds nothing.
func (l *lease) admit(ctx context.Context, t *try, s *snapshot) error {
	err := t.part.circuit.Refusal()
	if err != nil {
		return err
	}
	l.until = t.until
	l.now = l.entry.reg.clock.Now()
	l.deadline = l.deadlineFromNow(s)
	if t.atOnce {
		l.ticket, err = t.part.circuit.Allow()
	} else {
		l.ticket, l.now, err = t.part.circuit.Admit(ctx, l.now, l.deadline)
	}
	if err != nil {
		return err
	}
	t.part.retain()
	l.part, l.inUse = t.part, t.part.owner != nil
	return nil
}

func (l *lease) deadlineFromNow(s *snapshot) time.Duration {
	return min(clock.Add(l.now, s.limit), l.until)
}

// restart lets the time limit run anew.
func (l *lease) restart(s *snapshot) {
	l.now = l.entry.reg.clock.Now()
	l.deadline = l.deadlineFromNow(s)
}

// acquire waits for the quota, takes cost tokens and then a permit, and waits for
// each as long as its layer allows. With an error it says which layer refused.
func (l *lease) acquire(ctx context.Context, s *snapshot, cost int) (layer events.Kind, err error) {
	if l.permit { // it came with the choice of an endpoint
		return layer, nil
	}
	if l.quota != "" {
		err = l.entry.group.pauses.Wait(ctx, l.entry.reg.clock, l.quota, l.deadline-l.now)
		l.now = l.entry.reg.clock.Now()
		if err != nil {
			return events.QuotaRejected, err
		}
	}
	if s.RateLimit.Enabled {
		l.turn, err = l.entry.group.takeTurn(ctx, s, l.partition, cost, l.deadline-l.now)
		l.now = l.entry.reg.clock.Now()
		if err != nil {
			return events.RateLimited, err
		}
	}
	l.permit = l.part.bulkhead.TryAcquire()
	if !l.permit {
		err = l.part.bulkhead.AcquireWithin(ctx, l.deadline-l.now)
		l.permit, l.now = err == nil, l.entry.reg.clock.Now()
	}
	return events.BulkheadRejected, err
}

// tryAcquire is acquire for a run that must not wait. It reports whether it got all.
func (l *lease) tryAcquire(ctx context.Context, s *snapshot, cost int) bool {
	var err error
	l.permit = l.entry.group.pauses.Left(l.quota, l.now) == 0 && l.part.bulkhead.TryAcquire()
	if l.permit && s.RateLimit.Enabled {
		l.turn, err = l.entry.group.takeTurn(ctx, s, l.partition, cost, 0)
	}
	return l.permit && err == nil
}

// send notes that Run is about to start.
func (l *lease) send() {
	l.sent, l.ticket = true, l.ticket.Sent(l.now)
	if l.endpoint != nil {
		l.endpoint.Begin(l.now)
	}
}

// leaveBehind hands the permit, and the use of the partition, to a run that goes
// on after its attempt.
func (l *lease) leaveBehind() { l.permit, l.inUse = false, false }

// open makes the lease that of an open stream, whose Run took this long. The limit
// learns from that, because it is the time for which the permit was held.
func (l *lease) open(ctx context.Context, took time.Duration) {
	l.opened, l.ticket = true, l.ticket.Opened()
	l.entry.streams.Add(1)
	l.part.bulkhead.OpenStream()
	l.observe(ctx, took, false)
}

// firstData takes the time that the stream's first data took.
func (l *lease) firstData(took, now time.Duration) {
	l.ticket = l.ticket.FirstData(took, now)
	if l.endpoint != nil {
		l.endpoint.Observe(balance.Success, took)
	}
}

func (l *lease) observe(ctx context.Context, took time.Duration, timedOut bool) {
	l.part.bulkhead.Observe(ctx, permits.Sample{Took: took, Now: l.now, Deadline: l.deadline, TimedOut: timedOut})
}

// finish ends the lease with its attempt's outcome. The permit goes back first,
// since an observer may need it, and the circuit hears last, so that its opening
// is told after the failure that caused it.
func (l *lease) finish(ctx context.Context, s *status) {
	if l.part == nil {
		l.finished = true
		return
	}
	if s.throttled {
		l.rememberPause(s)
	}
	if l.endpoint != nil && l.sent {
		l.observeEndpoint(s)
	}
	l.releasePermit()
	switch {
	case l.opened:
	case s.verdict == succeeded && s.health == circuit.Success:
		l.observe(ctx, s.took, false)
	case s.entered && (s.verdict == timedOut || s.verdict == interrupted && errors.Is(errs.Reason(ctx), context.DeadlineExceeded)):
		l.observe(ctx, s.took, true)
	}
	if s.verdict != succeeded {
		l.tellFailure(ctx, s)
	}
	l.settle(s.health, s.took)
	l.finished = true
}

// rememberPause passes on to later calls the wait that a throttled run was asked
// for: to those on its quota, or with none named, to the choice of an endpoint.
func (l *lease) rememberPause(s *status) {
	if !s.throttled || !l.sent {
		return
	}
	wait, asked := retry.AskedWait(s.err)
	switch {
	case l.quota != "" && asked:
		l.entry.group.pauses.Pause(l.quota, l.now, wait)
	case l.quota == "" && l.endpoint != nil:
		l.endpoint.Avoid(l.now, cmp.Or(wait, time.Second))
	}
}

func (l *lease) observeEndpoint(s *status) {
	switch {
	case s.health == circuit.Failure:
		l.endpoint.Observe(balance.Failure, s.took)
	case l.opened: // it was observed at its first data
	case s.health == circuit.Success:
		l.endpoint.Observe(balance.Success, s.took)
	default:
		l.endpoint.Observe(balance.Unknown, s.took)
	}
}

// release ends the lease with no outcome.
func (l *lease) release() {
	if l.part != nil {
		l.releasePermit()
		l.settle(circuit.Ignored, 0)
	}
}

func (l *lease) releasePermit() {
	switch {
	case !l.permit:
	case l.opened:
		l.part.bulkhead.CloseStream()
	default:
		l.part.bulkhead.Release()
	}
	l.permit = false
}

func (l *lease) settle(health circuit.Outcome, took time.Duration) {
	p := l.part
	l.part = nil
	if l.opened {
		l.entry.streams.Add(-1)
	}
	switch {
	case !l.sent:
		l.entry.group.buckets.Refund(l.turn)
	case l.endpoint != nil:
		l.endpoint.End()
	}
	if l.inUse {
		defer p.leave()
	}
	l.ticket.DoneAt(health, took, l.now)
}

func (l *lease) tellFailure(ctx context.Context, s *status) {
	switch {
	case s.verdict == rejected:
		l.tell(ctx, s.layer, 0, s.err)
	case s.throttled:
		l.tell(ctx, events.Throttled, s.took, s.err)
	case s.verdict == timedOut:
		l.tell(ctx, events.TimedOut, s.took, s.err)
		fallthrough
	case s.health == circuit.Failure || s.verdict == ignored:
		l.tell(ctx, events.AttemptFailed, s.took, s.err)
	}
}

// refusedByCircuit tells and returns the end of an attempt that admit refused, or
// that had no endpoint to go to.
func (l *lease) refusedByCircuit(ctx context.Context, reason error) (verdict, error) {
	_, open := reason.(*circuit.OpenError) //nolint:errorlint // the common case, before the walk
	if !open && !errors.Is(reason, circuit.ErrOpen) && !errors.Is(reason, ErrDrained) {
		return interrupted, reason // ctx ended while the circuit held the caller
	}
	layer := events.CircuitRejected
	if reason == circuit.ErrThrottled { //nolint:errorlint // Allow returns it bare
		layer = events.CircuitThrottled
	}
	err := l.entry.rejection(l.partition, reason)
	l.tell(ctx, layer, 0, err)
	return rejected, err
}

// refused returns the status of an attempt for which acquire failed.
func (l *lease) refused(ctx context.Context, layer events.Kind, reason error) status {
	if ctx.Err() != nil {
		return status{verdict: interrupted, err: reason}
	}
	s := status{verdict: rejected, layer: layer, err: l.entry.rejection(l.partition, reason)}
	if limited, ok := errors.AsType[*bucket.LimitedError](reason); ok && layer == events.QuotaRejected {
		s.err, s.throttled = retry.After(s.err, limited.RetryAfter()), true // retry may wait longer
	}
	return s
}

// cutByTotal reports whether the deadline is that of timeout.total.
func (l *lease) cutByTotal() bool { return l.deadline == l.until }

// timeout returns the error for passing the deadline, after which Run returned own.
func (l *lease) timeout(s *snapshot, own error) error {
	exceeded := &timeout.ExceededError{Limit: s.limit}
	if l.cutByTotal() {
		exceeded = &timeout.ExceededError{Limit: s.total, Total: true}
	}
	return &errs.Call{Command: l.entry.name, Partition: l.partition, Err: errs.After(exceeded, own)}
}
