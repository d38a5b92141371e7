package hedge

import (
	"context"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/attempt"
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
}

type finish[T any] struct {
	value T
	err   error
}

// track is where a race's runs meet its caller.
type track[T any] struct {
	Race[T]
	hedger      *Hedger
	delay       time.Duration
	hedges      int
	began       time.Time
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
	t := &track[T]{Race: r, hedger: h, began: time.Now(), ctx: ctx, wake: make(chan struct{}, 1)}
	t.delay, t.hedges = h.plan()
	t.branch, t.cancel = attempt.Branch(ctx)
	if r.Inline {
		t.inline()
	} else {
		go t.run(0)
		t.decide()
	}
	return t.result.value, t.result.err
}

// inline makes the first run here. Only if that outlasts the delay does another
// goroutine decide the race.
func (t *track[T]) inline() {
	t.decided.Add(1)
	slow := time.AfterFunc(t.delay, func() {
		t.hedger.guard.Run("a hedge's Admit", t.decide, func(e *guard.PanicError) {
			if e != nil {
				t.result.err = e
			}
			t.decided.Done()
		})
	})
	returned := false
	defer func() {
		inTime := slow.Stop()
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
	var due <-chan time.Time
	for started, running := 1, 1; ; {
		f, ok := t.next()
		if !ok {
			if due == nil {
				due = time.After(t.delay - time.Since(t.began))
			}
			select {
			case <-t.wake:
			case <-due:
				wanted := started <= t.hedges && t.ctx.Err() == nil && len(t.wake) == 0
				admitted := wanted && (t.Admit == nil || t.Admit())
				if !admitted {
					continue
				}
				go t.run(started)
				started++
				running++
				due = time.After(t.delay)
			}
			continue
		}
		running--
		if f.err != nil && running > 0 {
			t.discard(f)
			continue
		}
		if f.err == nil {
			t.hedger.record(time.Since(t.began))
		} else if t.ctx.Err() != nil {
			f.err = errs.After(errs.Ended(t.ctx), f.err)
		}
		t.result = f
		return
	}
}

func (t *track[T]) run(n int) {
	var f finish[T]
	t.hedger.guard.Run("a hedged run", func() { f.value, f.err = t.Run(t.branch, n) }, func(e *guard.PanicError) {
		if e != nil {
			f.err = e
		}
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
	for f, ok := t.next(); ok; f, ok = t.next() {
		t.discard(f)
	}
}

func (t *track[T]) discard(f finish[T]) {
	if t.Discard != nil {
		t.hedger.guard.Contain("a hedge's Discard", func() { t.Discard(f.value, f.err) })
	}
}
