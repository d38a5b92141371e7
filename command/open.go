package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/timeout"
)

// openStream is a call whose result is still being read. It holds the lease, and
// tells the call's final event when the stream ends.
type openStream[In, Out any] struct {
	call    call[In, Out]
	lease   lease
	runs    int32
	took    time.Duration // Run's time, and once there is data, the time to that
	hasData bool
}

func (c *call[In, Out]) newStream(l *lease) *stream.Stream {
	s := c.settings
	limits := stream.Limits{Began: l.now, Attempt: l.limit, Until: l.until, Total: s.total, Idle: clock.Never, Exceeded: streamExceeded}
	limits.Watcher = l.part.Bulkhead
	if s.Timeout.Enabled {
		limits.Idle, limits.FirstData = s.Timeout.Idle, s.Timeout.FirstData
	}
	return stream.New(c.cmd.entry.reg.clock, limits)
}

func streamExceeded(which stream.Limit, d time.Duration) error {
	return &timeout.ExceededError{Limit: d, Total: which == stream.Total, Idle: which == stream.Idle, FirstData: which == stream.ToFirstData}
}

// handOver gives the lease of a run that succeeded to the stream that it opened.
// If the stream fails before the caller has been given anything, that is the
// attempt's outcome instead, and l is still to be finished. held is the outcome
// of the attempts before, or nil.
func (c *call[In, Out]) handOver(l *lease, o, held *outcome[Out]) {
	s := l.stream
	if !s.Opened() {
		c.cmd.entry.latency.record(o.took)
		s.Close()
		return
	}
	l.open()
	open, _ := c.cmd.opens.Get().(*openStream[In, Out])
	if open == nil {
		open = new(openStream[In, Out])
	}
	open.call, open.runs, open.took = *c, o.runs, o.took
	if end, refused := s.AwaitFirst(); end.Err != nil {
		if !refused {
			c.cmd.discard(c.in, o)
			o.empty()
		}
		o.status = open.statusOf(l, end)
		o.runErr = o.err
		return
	}
	if held != nil {
		open.runs += held.runs
	}
	o.content = streaming
	l.moveTo(&open.lease)
	s.Attach(open, open.lease.now, &c.cmd.timers)
}

// Step implements stream.Owner.
func (o *openStream[In, Out]) Step(step stream.Step) {
	l := &o.lease
	switch step.Kind {
	case stream.FirstData:
		o.took, o.hasData = o.took+step.Waited, true
		l.entry.latency.record(o.took)
		l.firstData(o.took, step.At)
	case stream.Unread:
		l.releasePermit()
	case stream.Ended:
		o.end(step)
		cmd := o.call.cmd
		*o = openStream[In, Out]{}
		cmd.opens.Put(o) // no step follows this one
	}
}

func (o *openStream[In, Out]) end(step stream.Step) {
	l, a := &o.lease, answer[Out]{}
	a.status = crashed(errDidNotReturn) // until Classify has returned
	defer o.call.tellEnd(&a)
	defer l.release()
	a.status = o.statusOf(l, step)
	a.runs, a.reach = o.runs, final
	l.finish(o.call.ctx, &a.status)
}

// statusOf says how a stream that has ended went.
func (o *openStream[In, Out]) statusOf(l *lease, end stream.Step) status {
	c := &o.call
	l.readClock()
	s := status{err: end.Err, took: o.took, reach: c.cmd.reach}
	if !o.hasData {
		s.took += end.Waited
		l.entry.latency.record(s.took)
	}
	if end.Err == nil {
		s.verdict, s.health = succeeded, circuit.Success
		return s
	}
	exceeded, _ := errors.AsType[*timeout.ExceededError](end.Err)
	switch ended := errs.Reason(c.ctx); {
	case l.stream.Stalled(end.Err):
		s.verdict, s.health = timedOut, circuit.TimedOut
		s.err = l.named(end.Err)
		if exceeded.Total {
			s.health = l.part.Circuit.CutShort(context.DeadlineExceeded, s.took)
		}
	case ended != nil:
		s.verdict, s.err = interrupted, errs.After(errs.Ended(c.ctx), end.Err)
		if end.Silent {
			s.health = l.part.Circuit.CutShort(ended, s.took)
		}
	default:
		c.classifySafely(l, &s)
	}
	return s
}

// classifySafely classifies s.err. It may be on a timer's goroutine, where a
// panic in Classify would end the process.
func (c *call[In, Out]) classifySafely(l *lease, s *status) {
	var panicked bool
	l.entry.reg.guard.Run("command "+l.entry.name, func() { c.cmd.classify(s, s.err) }, func(e *PanicError) {
		if _, panicked = s.err.(*PanicError); e != nil { //nolint:errorlint // a wrapped one is an inner call's
			s.err, panicked = errs.After(e, s.err), true
		}
	})
	if panicked {
		s.verdict, s.health, s.reach = failed, circuit.Failure, final
		l.tell(c.ctx, events.Panicked, 0, s.err)
	}
}
