package collapser

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Collapser shares runs that return a T. It is safe for concurrent use.
//
// singleflight starts each run and hands its result to the waiters; flights
// adds who is waiting and until when it may be joined.
//
// Invariant: under mu, the group has a call for a key exactly when flights has
// an unfinished flight for it.
type Collapser[T any] struct {
	clock *clock.Clock
	group singleflight.Group

	mu       sync.Mutex
	settings Settings
	flights  map[string]*flight[T]
	recent   []*flight[T] // successes within their window, oldest end first
}

type flight[T any] struct {
	key          string
	began, until time.Duration
	waiters      int
	ctx          context.Context
	cancel       context.CancelCauseFunc

	finished bool
	value    T
	err      error
}

// New returns a Collapser. It shares nothing unless s.Enabled is set.
func New[T any](s Settings) (*Collapser[T], error) {
	c := &Collapser[T]{clock: clock.New()}
	if err := c.Configure(s); err != nil {
		return nil, err
	}
	return c, nil
}

// Configure changes the settings, for runs under way too.
func (c *Collapser[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings = s; !s.Enabled {
		c.dropAll()
	}
	return nil
}

// Do returns the result of a run for key, calling fn if there is none to share.
// An empty key shares nothing. If ctx ends first, the error is ctx's. A panic
// in a shared run is logged and reaches every waiter as a *command.PanicError.
func (c *Collapser[T]) Do(ctx context.Context, key string, fn func(context.Context) (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, errs.Ended(ctx)
	}
	c.mu.Lock()
	enabled := c.settings.Enabled
	c.mu.Unlock()
	if !enabled || key == "" {
		return fn(ctx)
	}
	value, _, err := c.Join(ctx, key, clock.Never, fn, nil).Wait(ctx)
	return value, err
}

// Share is one caller's part in a run.
type Share[T any] struct {
	// Started is true for the caller whose function runs.
	Started bool
	// Ready is true if the run has ended, so that Wait returns at once.
	Ready bool

	collapser *Collapser[T]
	flight    *flight[T]
	result    <-chan singleflight.Result // nil if the flight had finished
}

// Join is the first half of Do; the caller must go on to [Share.Wait]. A run
// that it starts has ctx's values, and takes no more callers after limit. Then
// after, unless nil, is called between the run's end and its waiters' waking; it
// may ask for the same key.
func (c *Collapser[T]) Join(ctx context.Context, key string, limit time.Duration, fn func(context.Context) (T, error), after func()) Share[T] {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep(now)
	if f := c.flights[key]; f != nil {
		switch {
		case f.finished && now-f.began < c.settings.Window:
			return Share[T]{Ready: true, flight: f}
		case !f.finished && now < f.until:
			f.waiters++
			return Share[T]{collapser: c, flight: f, result: c.group.DoChan(key, nil)}
		}
		c.drop(f)
	}
	f := &flight[T]{key: key, began: now, until: clock.Add(now, limit), waiters: 1}
	f.ctx, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if c.flights == nil {
		c.flights = make(map[string]*flight[T])
	}
	c.flights[key] = f
	result := c.group.DoChan(key, func() (any, error) {
		returned := false
		defer func() {
			if !returned {
				f.cancel(nil) // wakes the waiters: singleflight never answers a Goexit
			}
		}()
		guard.Run("a collapsed run", func() { f.value, f.err = fn(f.ctx) }, func(e *guard.PanicError) {
			if e != nil {
				f.err = e
			}
			if c.finish(f); after != nil {
				guard.Contain("a collapsed run", after)
			}
		})
		returned = true
		return nil, nil
	})
	return Share[T]{Started: true, collapser: c, flight: f, result: result}
}

// Wait returns the run's result, or leaves with ctx's error if ctx ends first.
// The last to leave cancels the run.
func (s Share[T]) Wait(ctx context.Context) (value T, received bool, err error) {
	if s.result != nil {
		select {
		case <-s.result:
			s.flight.cancel(nil)
		case <-s.flight.ctx.Done(): // while anybody waits, only a run that is over is cancelled
		case <-ctx.Done():
			s.collapser.leave(s.flight, errs.LastLeft(ctx))
			return value, false, errs.Ended(ctx)
		}
	}
	return s.flight.value, true, s.flight.err
}

func (c *Collapser[T]) leave(f *flight[T], cause error) {
	c.mu.Lock()
	f.waiters--
	last := f.waiters == 0
	if last && !f.finished {
		c.drop(f)
	}
	c.mu.Unlock()
	if last {
		f.cancel(cause)
	}
}

func (c *Collapser[T]) finish(f *flight[T]) {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flights[f.key] == f && f.err == nil && now-f.began < c.settings.Window {
		c.group.Forget(f.key)
		c.recent = append(c.recent, f)
	} else {
		c.drop(f)
	}
	f.finished = true
}

// drop lets nobody else join f. Those who have keep waiting for it.
func (c *Collapser[T]) drop(f *flight[T]) {
	if f != nil && c.flights[f.key] == f {
		delete(c.flights, f.key)
		c.group.Forget(f.key)
	}
}

func (c *Collapser[T]) sweep(now time.Duration) {
	for len(c.recent) > 0 && now-c.recent[0].began >= c.settings.Window {
		c.drop(c.recent[0])
		c.recent[0], c.recent = nil, c.recent[1:]
	}
}

func (c *Collapser[T]) dropAll() {
	for _, f := range c.flights {
		c.drop(f)
	}
	c.recent = nil
}

// Forget ends the sharing of key's run, in flight or within its window. Those
// already waiting still get its result.
func (c *Collapser[T]) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.flights[key])
}

// ForgetAll is Forget for every key.
func (c *Collapser[T]) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropAll()
}
