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
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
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
	// Source, unless nil, is the goroutine that makes the stream's data.
	Source *Source
}

// Refuse marks an error of [Options.First] as being about the data that came. The
// attempt fails with it, but the stream stays open, and its result is kept as one
// that Check has refused.
func Refuse(err error) error { return refusal{err} }

type refusal struct{ error }

// abandonedAfter is how long nobody may read before a call with [Options.Unread] ends.
const abandonedAfter = time.Minute

// Limits are the command's settings for one attempt. clock.Never means none.
type Limits struct {
	Began     time.Duration // the reading of the clock at which the run starts
	Attempt   time.Duration // timeout.limit
	Until     time.Duration // the reading of the clock at which timeout.total ends
	Total     time.Duration // timeout.total
	Idle      time.Duration // 0 for auto
	FirstData time.Duration // 0 for the same as Idle
	// Exceeded returns the error for a read that has passed a limit of d.
	Exceeded func(which Limit, d time.Duration) error
	// Watcher hears of each [Stream.Progress], and how long the run has lasted. It may be nil.
	Watcher interface{ Progress(ran time.Duration) }
}

// Limit is one of those that can end a read.
type Limit uint8

// The limits.
const (
	Total Limit = iota
	Idle
	ToFirstData
)

// Stream is the context of one run, which lasts until the stream has ended or
// the attempt has failed. Its methods are safe for concurrent use, but only one
// read may be under way at a time.
type Stream struct {
	context.Context
	cancel context.CancelCauseFunc
	scope  *attempt.Context
	clock  *clock.Clock
	limits Limits

	progressed atomic.Int64 // when Progress was last called

	mu      sync.Mutex
	options Options
	owner   Owner
	unwatch func() bool
	young   *clock.Alarm[Stream] // until the stream has an alarm of its own
	timers  *Timers              // where that is from
	alarm   alarm
	told    Step          // what the steps so far have said
	since   time.Duration // when the latest read began or ended
	waited  time.Duration // in reads, before the first data
	stalled error         // set once a read has waited too long

	opened, reading, wasRead, gotData bool
	toldUnread, toldEnd, over         bool
	delivering                        bool
	queued                            uint8 // a bit for each kind of step that the owner has yet to get
}

type key struct{}

// New returns the stream of an attempt that is yet to start.
func New(c *clock.Clock, l Limits) *Stream {
	return &Stream{clock: c, limits: l}
}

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
	case attempt.KeepKey{}: // a stream outlasts its attempt already, so what is kept ends with the stream
		return nil
	}
	return s.Context.Value(k)
}

// String keeps fmt from reading the fields while they change.
func (s *Stream) String() string { return "resilient.stream" }

// Progress lets the attempt's time limit run anew, as when part of a request has
// been sent. timeout.total still holds. After the attempt it does nothing.
func (s *Stream) Progress() {
	now := s.clock.Now()
	s.scope.Extend(min(clock.Add(now, s.limits.Attempt), s.limits.Until))
	s.progressed.Store(int64(now))
	if s.limits.Watcher != nil {
		s.limits.Watcher.Progress(now - s.limits.Began)
	}
}

// Sent returns when the request last made progress, or else when the run started.
func (s *Stream) Sent() time.Duration { return max(s.limits.Began, time.Duration(s.progressed.Load())) }

// Began returns the reading of the command's clock at which the run started.
func (s *Stream) Began() time.Duration { return s.limits.Began }

// Now reads the command's clock.
func (s *Stream) Now() time.Duration { return s.clock.Now() }

// LimitsFirstData reports whether timeout.first_data is set.
func (s *Stream) LimitsFirstData() bool { return s.limits.FirstData != 0 }

// Open says that the run's result goes on. Call it at most once, within Run. A
// stream that is never opened ends with its attempt.
func (s *Stream) Open(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened, s.options = true, o
	if s.limits.Idle == 0 {
		s.limits.Idle = o.Idle
	}
	if s.limits.Idle == 0 {
		s.limits.Idle = clock.Never
	}
}

// Opened reports whether Open was called. Call it only after Run has returned.
func (s *Stream) Opened() bool { return s.opened }

// HasFirst reports whether the stream was opened with [Options.First].
func (s *Stream) HasFirst() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.options.First != nil
}

// Source returns [Options.Source]. Call it only after Run has returned.
func (s *Stream) Source() *Source { return s.options.Source }

// AwaitFirst calls [Options.First], if there is one. If that fails, end has its
// error, and the stream is closed unless it was only refused. It comes before Attach.
func (s *Stream) AwaitFirst() (end Step, refused bool) {
	if s.options.First == nil {
		return end, false
	}
	err := s.options.First()
	s.mu.Lock()
	end = s.ending(err)
	s.mu.Unlock()
	if r, ok := end.Err.(refusal); ok { //nolint:errorlint // the mark is the outermost
		end.Err = r.error
		return end, true
	}
	if end.Err != nil {
		s.Close()
	}
	return end, false
}

// Attach gives the stream to its owner, which gets the steps so far at once. Run
// returned at the time now. From here on the end of the caller's context ends the
// stream too: for one with [Options.Unread] that nobody reads, within 20 ms.
func (s *Stream) Attach(owner Owner, now time.Duration, timers *Timers) {
	s.mu.Lock()
	defer s.unlock()
	s.owner, s.since = owner, max(s.since, now)
	switch {
	case s.over:
	case min(s.options.Unread, s.silence(), s.limits.Idle) > youngFor:
		s.borrowAlarm(timers, now)
	default:
		s.startWatching(s.clock.Now())
	}
}

func (s *Stream) startWatching(now time.Duration) {
	s.unwatch = context.AfterFunc(s.Context, func() { _ = s.End(s.Err()) })
	s.watch(now)
}

// BeginRead says that a read starts to wait.
func (s *Stream) BeginRead() {
	s.mu.Lock()
	s.reading, s.wasRead = true, true
	if !s.gotData || s.young == nil || s.limits.Idle < longIdle {
		s.since = s.clock.Now()
		s.watch(s.since)
	}
	s.mu.Unlock()
}

// EndRead says that the read has returned, with data or without.
func (s *Stream) EndRead(gotData bool) {
	s.mu.Lock()
	s.reading = false
	if s.gotData && s.young != nil { // the read took no time that matters
		s.mu.Unlock()
		return
	}
	now := s.clock.Now()
	if !s.gotData {
		s.waited += now - s.since
	}
	if gotData && !s.gotData {
		s.gotData = true
		s.tell(Step{Kind: FirstData, Waited: s.waited, At: now})
	}
	s.since = now
	s.watch(now)
	s.unlock()
}

// End ends the stream with the error of its last read, where nil and io.EOF are
// a success. It returns the error to give to the caller: err itself, unless it
// only echoes that the stream was silent for too long. Only the first End counts.
func (s *Stream) End(err error) error {
	s.mu.Lock()
	end := s.ending(err)
	if !s.over {
		s.over = true
		s.tell(end)
		s.stopWatching()
		defer s.cancel(nil)
	}
	s.unlock()
	if end.Err == nil {
		return err
	}
	return end.Err
}

// Fail gives the call its outcome, but leaves the stream to be read until End or Close.
func (s *Stream) Fail(err error) {
	s.mu.Lock()
	defer s.unlock()
	s.tell(s.ending(err))
}

func (s *Stream) stopWatching() {
	s.alarm.stop()
	s.returnAlarm()
	if s.unwatch != nil {
		s.unwatch()
	}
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
