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
	// Admit, if set, is asked before each further run, on the caller's
	// goroutine. Run is called for each one that it allows.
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
	wake chan struct{}

	mu       sync.Mutex
	finished []finish[T]
	over     bool
}

// Do returns the first success among r's runs. A failure starts no run: once
// every run has failed, Do returns the last failure. If ctx ends, Do waits for
// the runs to notice. A panic in a run is logged and is a *command.PanicError.
func Do[T any](ctx context.Context, h *Hedger, r Race[T]) (T, error) {
	delay, hedges := h.plan()
	t := &track[T]{Race: r, wake: make(chan struct{}, 1)}
	branch, cancel := attempt.Branch(ctx)
	defer t.end(cancel)
	timer := time.NewTimer(delay)
	defer timer.Stop()

	began := time.Now()
	go t.run(branch, 0)
	for started, running := 1, 1; ; {
		f, ok := t.next()
		if !ok {
			select {
			case <-t.wake:
			case <-timer.C:
				if started > hedges || ctx.Err() != nil || len(t.wake) > 0 || r.Admit != nil && !r.Admit() {
					continue
				}
				go t.run(branch, started)
				started++
				running++
				timer.Reset(delay)
			}
			continue
		}
		if f.err == nil {
			h.record(time.Since(began))
			return f.value, nil
		}
		if running--; running > 0 {
			t.discard(f)
		} else if ctx.Err() != nil {
			return f.value, errs.After(errs.Ended(ctx), f.err)
		} else {
			return f.value, f.err
		}
	}
}

func (t *track[T]) run(ctx context.Context, n int) {
	var f finish[T]
	guard.Run("a hedged run", func() { f.value, f.err = t.Run(ctx, n) }, func(e *guard.PanicError) {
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
	if ok = len(t.finished) > 0; ok {
		f, t.finished = t.finished[0], t.finished[1:]
	}
	return f, ok
}

// end cancels the losers, and discards those that have already finished.
func (t *track[T]) end(cancel context.CancelFunc) {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	cancel()
	for f, ok := t.next(); ok; f, ok = t.next() {
		t.discard(f)
	}
}

func (t *track[T]) discard(f finish[T]) {
	if t.Discard != nil {
		guard.Contain("a hedge's Discard", func() { t.Discard(f.value, f.err) })
	}
}
