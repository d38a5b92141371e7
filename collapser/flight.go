package collapser

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

type flight[T any] struct {
	key          string
	began, until time.Duration
	waiters      int
	ctx          context.Context
	cancel       context.CancelCauseFunc
	success      *T // set once the run has ended, if its window is still open
}

// Job is a run that may be shared. See [Collapser.Join].
type Job[T any] interface {
	// Run makes the run. An error keeps its value out of the window.
	Run(context.Context) (T, error)
	// After is called between the run's end and its waiters' waking, however it
	// ended. Nobody can join the run any more, so After may ask for the same key.
	After()
}

// Share is one caller's part in a run.
type Share[T any] struct {
	// Started is true for the caller whose job runs.
	Started bool

	owner  *Collapser[T]
	flight *flight[T]
	result <-chan singleflight.Result // nil if the run had ended
}

// Ready reports whether the run had ended, so that Wait returns at once.
func (s Share[T]) Ready() bool { return s.result == nil }

// CanJoin reports whether a Join for key would now share a run, and start none.
func (c *Collapser[T]) CanJoin(key string) bool {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flights[key]
	return f != nil && c.canJoin(f, now)
}

func (c *Collapser[T]) canJoin(f *flight[T], now time.Duration) bool {
	if f.success != nil {
		return now-f.began < c.window
	}
	return now < f.until
}

// Join is the first half of [Collapser.Do], for a caller who must know whether its own
// job runs. It joins the run for key, or starts job if there is none, even while the
// collapser is off. The caller must go on to [Share.Wait]. A new run has ctx's values,
// and takes no more callers after limit.
func (c *Collapser[T]) Join(ctx context.Context, key string, limit time.Duration, job Job[T]) Share[T] {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep(now)
	switch f := c.flights[key]; {
	case f == nil:
	case !c.canJoin(f, now):
		c.drop(f)
	case f.success != nil:
		return Share[T]{flight: f}
	default:
		f.waiters++
		return Share[T]{owner: c, flight: f, result: c.calls.DoChan(key, nil)}
	}
	f := &flight[T]{key: key, began: now, until: clock.Add(now, limit), waiters: 1}
	f.ctx, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if c.flights == nil {
		c.flights = make(map[string]*flight[T])
	}
	c.flights[key] = f
	result := c.calls.DoChan(key, func() (any, error) {
		attempt.GrowStack()
		return c.run(f, job)
	})
	return Share[T]{Started: true, owner: c, flight: f, result: result}
}

// run makes f's run on singleflight's goroutine. singleflight would end the
// process on a panic and never answers a Goexit. So a panic becomes the run's
// error here, and a Goexit reaches the waiters as the cause of f's context.
func (c *Collapser[T]) run(f *flight[T], job Job[T]) (value *T, err error) {
	value = new(T)
	returned := false
	defer func() {
		if !returned {
			f.cancel(guard.Capture(nil))
		}
	}()
	c.guard.Run("a collapsed run", func() { *value, err = job.Run(f.ctx) }, func(e *guard.PanicError) {
		if e != nil {
			err = e
		}
		c.finish(f, value, err)
		c.guard.Contain("a collapsed run", job.After)
	})
	returned = true
	return value, err
}

// Wait returns the run's result, or leaves with ctx's error if ctx ends first.
// The last to leave cancels the run.
func (s Share[T]) Wait(ctx context.Context) (value T, received bool, err error) {
	if s.Ready() {
		return *s.flight.success, true, nil
	}
	select {
	case r := <-s.result:
		s.owner.leave(s.flight, nil)
		return *r.Val.(*T), true, r.Err
	case <-s.flight.ctx.Done(): // only a Goexit ends it while somebody waits
		return value, true, context.Cause(s.flight.ctx)
	case <-ctx.Done():
		s.owner.leave(s.flight, errs.LastLeft(ctx))
		return value, false, errs.Ended(ctx)
	}
}

func (c *Collapser[T]) leave(f *flight[T], cause error) {
	c.mu.Lock()
	f.waiters--
	last := f.waiters == 0
	if last && f.success == nil {
		c.drop(f)
	}
	c.mu.Unlock()
	if last {
		f.cancel(cause)
	}
}

// finish lets nobody else wait for f, and keeps a success for the window.
func (c *Collapser[T]) finish(f *flight[T], value *T, err error) {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flights[f.key] != f || err != nil || now-f.began >= c.window {
		c.drop(f)
		return
	}
	c.calls.Forget(f.key)
	f.success = value
	c.recent = append(c.recent, f)
}

// drop lets nobody else join f. Those who have joined keep waiting for it.
func (c *Collapser[T]) drop(f *flight[T]) {
	if f != nil && c.flights[f.key] == f {
		delete(c.flights, f.key)
		c.calls.Forget(f.key)
	}
}

func (c *Collapser[T]) sweep(now time.Duration) {
	for len(c.recent) > 0 && now-c.recent[0].began >= c.window {
		c.drop(c.recent[0])
		c.recent[0], c.recent = nil, c.recent[1:]
	}
}
