// Package stream follows a result that goes on after Run has returned, such as a
// response's body. It bounds the silence while a read waits, and tells the
// command how the stream went. HTTP bodies, gRPC streams and command.Stream all
// use it.
//
// In Run, an adapter gets the stream with [Of], sends its request under it, and
// calls Open. Afterwards it brackets each read with BeginRead and EndRead, and
// calls End or Close when the stream is over.
package stream

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/serial"
)

// Result marks the result type of a command whose runs may open streams.
type Result interface{ Streaming() }

// Options describe one stream.
type Options struct {
	// Idle is what timeout.idle = auto means for it; 0 means no limit.
	Idle time.Duration
	// Unread, unless 0, is for a stream whose end nobody may ever report. If no
	// read has begun by then, it gives its permit back, and after a minute with
	// no read the call counts as ended. It can still be read.
	Unread time.Duration
	// First, unless nil, waits for the first data, with BeginRead and EndRead. The
	// command calls it before it answers, so a failure can still be retried. It
	// must return once the stream's context has ended.
	First func() error
}

// abandonedAfter is how long nobody may read before a call with [Options.Unread] ends.
const abandonedAfter = time.Minute

// Limits are the command's settings for one attempt. clock.Never means none.
type Limits struct {
	Attempt   time.Duration // timeout.limit
	Until     time.Duration // the reading of the clock at which timeout.total ends
	Total     time.Duration // timeout.total
	Idle      time.Duration // 0 for auto
	FirstData time.Duration // 0 for the same as Idle
}

// Step is something that has happened to a stream.
type Step struct {
	Kind   StepKind
	Waited time.Duration // how long reads had to wait for the first data, or have waited in vain
	Err    error         // why it ended; nil if that is no failure
	Silent bool          // it ended with no data, though silence was not normal for it
}

// StepKind says which step. Each happens at most once, and Ended is the last.
type StepKind uint8

// The kinds.
const (
	FirstData StepKind = iota
	Unread
	Ended
)

// Owner holds a stream's lease. It gets the steps one at a time and in order.
type Owner interface{ Step(Step) }

// Stream is the context of one run, which lasts until the stream has ended or
// the attempt has failed. Its methods are safe for concurrent use, but only one
// read may be under way at a time.
type Stream struct {
	context.Context
	cancel context.CancelCauseFunc
	scope  *attempt.Context
	clock  *clock.Clock
	limits Limits
	steps  serial.Queue[Step]

	mu      sync.Mutex
	options Options
	owner   Owner
	unwatch func() bool
	alarm   alarm
	since   time.Duration // when the latest read began or ended
	waited  time.Duration // in reads, before the first data
	stalled error         // set once a read has waited too long

	opened, reading, wasRead, gotData bool
	toldUnread, toldEnd, over         bool
}

type key struct{}

// New returns the stream of an attempt that is yet to start.
func New(c *clock.Clock, l Limits) *Stream { return &Stream{clock: c, limits: l} }

// Start ties s to the attempt scope, with the values of ctx, which derives from it.
func (s *Stream) Start(ctx context.Context, scope *attempt.Context) {
	s.scope = scope
	s.Context, s.cancel = attempt.KeepCause(ctx)
}

// Of returns the stream of the run whose context is ctx.
func Of(ctx context.Context) *Stream { return ctx.Value(key{}).(*Stream) }

// Value implements context.Context.
func (s *Stream) Value(k any) any {
	switch k {
	case key{}:
		return s
	case attempt.NumberKey{}:
		return s.scope
	}
	return s.Context.Value(k)
}

// String keeps fmt from reading the fields while they change.
func (s *Stream) String() string { return "resilient.stream" }

// Progress lets the attempt's time limit run anew, as when part of a request has
// been sent. timeout.total still holds. After the attempt it does nothing.
func (s *Stream) Progress() {
	s.scope.Extend(min(clock.Add(s.clock.Now(), s.limits.Attempt), s.limits.Until))
}

// LimitsFirstData reports whether timeout.first_data is set.
func (s *Stream) LimitsFirstData() bool { return s.limits.FirstData != 0 }

// Open says that the run's result goes on. Call it at most once, within Run. A
// stream that is never opened ends with its attempt.
func (s *Stream) Open(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened, s.options, s.since = true, o, s.clock.Now()
	if s.limits.Idle == 0 {
		s.limits.Idle = o.Idle
	}
	if s.limits.Idle == 0 {
		s.limits.Idle = clock.Never
	}
}

// Opened reports whether Open was called.
func (s *Stream) Opened() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened
}

// AwaitFirst calls [Options.First], if there is one, and returns the step that
// ended the stream if that was a failure. It comes before Attach.
func (s *Stream) AwaitFirst() (end Step, failed bool) {
	if s.options.First == nil {
		return end, false
	}
	err := s.options.First()
	s.mu.Lock()
	end = s.ending(err)
	s.mu.Unlock()
	if end.Err != nil {
		s.Close()
	}
	return end, end.Err != nil
}

// Attach gives the stream to its owner, which gets the steps so far at once.
// From now on the end of the caller's context ends the stream too.
func (s *Stream) Attach(owner Owner) {
	s.mu.Lock()
	defer s.unlock()
	s.owner, s.limits.Until = owner, clock.Never
	if !s.over {
		s.unwatch = context.AfterFunc(s.Context, func() { _ = s.End(s.Err()) })
		s.watch(s.clock.Now())
	}
}

// BeginRead says that a read starts to wait.
func (s *Stream) BeginRead() {
	now := s.clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading, s.wasRead, s.since = true, true, now
	s.watch(now)
}

// EndRead says that the read has returned, with data or without.
func (s *Stream) EndRead(gotData bool) {
	now := s.clock.Now()
	s.mu.Lock()
	first := gotData && !s.gotData
	if !s.gotData {
		s.waited += now - s.since
	}
	s.reading, s.gotData, s.since = false, s.gotData || gotData, now
	s.watch(now)
	if !first {
		s.mu.Unlock()
		return
	}
	s.tell(Step{Kind: FirstData, Waited: s.waited})
	s.unlock()
}

// End ends the stream with the error of its last read, where nil and io.EOF are
// a success. It returns the error to give to the caller: err itself, unless it
// only echoes that the stream was silent for too long. Only the first End counts.
func (s *Stream) End(err error) error {
	s.mu.Lock()
	end := s.ending(err)
	s.tell(end)
	s.over = true
	s.alarm.stop()
	unwatch := s.unwatch
	defer s.cancel(nil)
	if unwatch != nil {
		unwatch()
	}
	s.unlock()
	if end.Err == nil {
		return err
	}
	return end.Err
}

// Close ends the stream because its caller wants no more of it, which is no failure.
func (s *Stream) Close() { _ = s.End(nil) }

// ending returns the step for a stream that ends with err. The lock is held.
func (s *Stream) ending(err error) Step {
	end := Step{Kind: Ended, Waited: s.waited, Err: err, Silent: !s.gotData && s.silence() != clock.Never}
	if s.reading && !s.gotData {
		end.Waited += s.clock.Now() - s.since
	}
	switch {
	case err != nil && s.stalled != nil:
		end.Err = s.stalled
	case err == io.EOF: //nolint:errorlint // a wrapped one is not a clean end
		end.Err = nil
	}
	return end
}

// Stalled reports whether err is what a stream was cut off with for its silence.
func (s *Stream) Stalled(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stalled != nil && errors.Is(err, s.stalled)
}

// tell queues a step for the owner. The lock is held.
func (s *Stream) tell(step Step) {
	if !s.toldEnd {
		s.toldEnd = step.Kind == Ended
		s.steps.Push(step)
	}
}

// unlock releases the lock, and then delivers the queued steps.
func (s *Stream) unlock() {
	owner := s.owner
	s.mu.Unlock()
	if owner != nil {
		s.steps.Drain(owner.Step)
	}
}
