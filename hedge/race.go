package hedge

import (
	"context"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Race is one hedged call.
type Race[T any] struct {
	// Run makes one run, on a goroutine of its own; n is 0 for the first. Its
	// context ends with the race, so a result that is used afterwards is made
	// under timeout.Keep, inside a timeout. Required.
	Run func(ctx context.Context, n int) (T, error)
	// Inline makes the first run on the caller's goroutine, and so always waits
	// for it. Fastest; for a Run that returns as soon as its context ends.
	Inline bool
	// Admit, if set, is asked before each further run, one at a time and before
	// Do returns. Run is called for each one that it allows.
	Admit func() bool
	// Discard, if set, gets what each run returned that the caller does not get.
	Discard func(T, error)
	// Call, if set, describes a first run that has begun already: Run(ctx, 0) only waits for it.
	Call *Call
	// Now reads the clock of Call. Required with Call.
	Now func() time.Duration
}

type finish[T any] struct {
	value       T
	err         error
	began, took time.Duration
}

// track is where a race's runs meet its caller.
type track[T any] struct {
	Race[T]
	hedger      *Hedger
	schedule    schedule
	due         time.Duration // when to ask the schedule
	ran         bool          // some run that failed may have reached the dependency
	ctx, branch context.Context
	cancel      context.CancelFunc // of branch
	wake        chan struct{}
	result      finish[T]
	decided     sync.WaitGroup

	mu       sync.Mutex
	finished []finish[T]
	over     bool
}

// Do returns the first success among r's runs. A failure starts no run: once
// every run has failed, Do returns the last failure. If ctx ends, Do waits for
// the runs to notice. A panic in a run is logged and is a *command.PanicError.
func Do[T any](ctx context.Context, h *Hedger, r Race[T]) (T, error) {
	t := &track[T]{Race: r, hedger: h, ctx: ctx, wake: make(chan struct{}, 1)}
	t.begin()
	t.branch, t.cancel = attempt.Branch(ctx)
	if r.Inline {
		t.inline()
	} else {
		go t.run(0)
		t.decide()
	}
	return t.result.value, t.result.err
}

func (t *track[T]) begin() {
	h, s := t.hedger, &t.schedule
	if t.Call != nil {
		s.call = *t.Call
	} else {
		t.Now = h.plan.Load().clock.Now
		now := t.Now()
		s.call = Call{Route: &h.route, Host: &h.host, Began: now, Deadline: clock.Add(now, max(clock.Left(t.ctx), 0))}
	}
	t.due = h.Due(&s.call)
	s.hedger, s.runs, s.latest = h, 1, s.call.Began
}

// inline makes the first run here. Only if that outlasts the delay does another
// goroutine decide the race.
func (t *track[T]) inline() {
	t.decided.Add(1)
	decideThere := func() {
		t.hedger.guard.Run("a hedge's Admit", t.decide, func(e *guard.PanicError) {
			if e != nil {
				t.result.err = e
			}
			t.decided.Done()
		})
	}
	var slow *time.Timer
	if wait := t.due - t.Now(); wait > 0 {
		slow = time.AfterFunc(wait, decideThere)
	} else {
		go decideThere()
	}
	returned := false
	defer func() {
		inTime := slow != nil && slow.Stop()
		if inTime {
			t.decide()
		} else {
			t.decided.Wait()
		}
		if !returned { // the run called Goexit, so nobody gets the result
			t.discard(t.result)
		}
	}()
	t.run(0)
	returned = true
}

// decide starts the further runs as they fall due, until there is a result.
func (t *track[T]) decide() {
	defer t.end()
	for running := 1; ; {
		f, ok := t.next()
		if !ok {
			if t.await() {
				go t.run(t.schedule.runs - 1)
				running++
			}
			continue
		}
		running--
		if f.err == nil || running == 0 {
			t.settle(f)
			return
		}
		t.ran = t.ran || !errs.NotRun(f.err)
		t.discard(f)
	}
}

// await waits until a run may have ended or another is due, and reports whether to start one.
func (t *track[T]) await() (start bool) {
	select {
	case <-t.wake:
	case <-clock.After(t.due - t.Now()):
		if t.ctx.Err() != nil {
			t.due = clock.Never
		} else if !t.hasFinished() {
			start, t.due = t.schedule.step(t.Now(), t.admit)
		}
	}
	return start
}

func (t *track[T]) admit() bool { return t.Admit == nil || t.Admit() }

// settle makes f the result.
func (t *track[T]) settle(f finish[T]) {
	switch {
	case f.err == nil:
		t.hedger.Record(f.began + f.took - t.schedule.call.Began)
		if t.Call == nil {
			t.hedger.route.Record(f.began, f.took)
		}
	case t.ctx.Err() != nil:
		f.err = errs.After(errs.Ended(t.ctx), f.err)
	}
	if t.ran {
		f.err = errs.MarkNotRun(f.err, false)
	}
	t.result = f
}

func (t *track[T]) hasFinished() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.finished) > 0
}

func (t *track[T]) run(n int) {
	f := finish[T]{began: t.Now()}
	t.hedger.guard.Run("a hedged run", func() { f.value, f.err = t.Run(t.branch, n) }, func(e *guard.PanicError) {
		if e != nil {
			f.err = e
		}
		f.took = t.Now() - f.began
		t.mu.Lock()
		over := t.over
		if !over {
			t.finished = append(t.finished, f)
		}
		t.mu.Unlock()
		if over {
			t.discard(f)
		}
		select {
		case t.wake <- struct{}{}:
		default:
		}
	})
}

func (t *track[T]) next() (f finish[T], ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ok = len(t.finished) > 0
	if ok {
		f, t.finished = t.finished[0], t.finished[1:]
	}
	return f, ok
}

// end cancels the losers, and discards those that have already finished.
func (t *track[T]) end() {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	t.cancel()
	t.schedule.end(t.Now(), t.result.err != nil && !errs.Canceled(t.ctx))
	for f, ok := t.next(); ok; f, ok = t.next() {
		t.discard(f)
	}
}

func (t *track[T]) discard(f finish[T]) {
	if t.Discard != nil {
		t.hedger.guard.Contain("a hedge's Discard", func() { t.Discard(f.value, f.err) })
	}
}
