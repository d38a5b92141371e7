// Package flight lets calls with equal keys share one run. It is the mechanism
// behind collapser.Collapser and a command's collapser.
package flight

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Group shares runs that return a T. It is safe for concurrent use.
//
// singleflight starts each run and hands its result to the callers who wait.
// A flight adds what singleflight lacks: a context that ends when the last of
// them has left, a time after which nobody joins, and the window.
//
// Invariant: under mu, calls has a call for a key exactly when flights has an
// unfinished flight for it.
type Group[T any] struct {
	clock *clock.Clock
	calls singleflight.Group
	guard guard.Guard

	mu      sync.Mutex
	window  time.Duration
	flights map[string]*flight[T]
	recent  []*flight[T] // successes within their window, oldest end first
}

type flight[T any] struct {
	key          string
	began, until time.Duration
	waiters      int
	ctx          context.Context
	cancel       context.CancelCauseFunc
	success      *T // set once the run has ended, if its window is still open
}

// Job is a run that may be shared.
type Job[T any] interface {
	// Run makes the run. An error keeps its value out of the window.
	Run(context.Context) (T, error)
	// After is called between the run's end and its waiters' waking, however it
	// ended. Nobody can join the run any more, so After may ask for the same key.
	After()
}

// New returns a Group whose window is zero.
func New[T any](c *clock.Clock) *Group[T] { return &Group[T]{clock: c} }

// SetWindow says how long after a run began its success is still shared.
func (g *Group[T]) SetWindow(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.window = d
}

// Share is one caller's part in a run.
type Share[T any] struct {
	// Started is true for the caller whose job runs.
	Started bool

	group  *Group[T]
	flight *flight[T]
	result <-chan singleflight.Result // nil if the run had ended
}

// Ready reports whether the run had ended, so that Wait returns at once.
func (s Share[T]) Ready() bool { return s.result == nil }

// CanJoin reports whether a Join for key would now share a run, and start none.
func (g *Group[T]) CanJoin(key string) bool {
	now := g.clock.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.flights[key]
	return f != nil && g.canJoin(f, now)
}

func (g *Group[T]) canJoin(f *flight[T], now time.Duration) bool {
	if f.success != nil {
		return now-f.began < g.window
	}
	return now < f.until
}

// Join joins the run for key, or starts job if there is none. The caller must go
// on to [Share.Wait]. A new run has ctx's values, and takes no more callers
// after limit.
func (g *Group[T]) Join(ctx context.Context, key string, limit time.Duration, job Job[T]) Share[T] {
	now := g.clock.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sweep(now)
	switch f := g.flights[key]; {
	case f == nil:
	case !g.canJoin(f, now):
		g.drop(f)
	case f.success != nil:
		return Share[T]{flight: f}
	default:
		f.waiters++
		return Share[T]{group: g, flight: f, result: g.calls.DoChan(key, nil)}
	}
	f := &flight[T]{key: key, began: now, until: clock.Add(now, limit), waiters: 1}
	f.ctx, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if g.flights == nil {
		g.flights = make(map[string]*flight[T])
	}
	g.flights[key] = f
	result := g.calls.DoChan(key, func() (any, error) {
		attempt.GrowStack()
		return g.run(f, job)
	})
	return Share[T]{Started: true, group: g, flight: f, result: result}
}

// run makes f's run on singleflight's goroutine. singleflight would end the
// process on a panic and never answers a Goexit. So a panic becomes the run's
// error here, and a Goexit reaches the waiters as the cause of f's context.
func (g *Group[T]) run(f *flight[T], job Job[T]) (value *T, err error) {
	value = new(T)
	returned := false
	defer func() {
		if !returned {
			f.cancel(guard.Capture(nil))
		}
	}()
	g.guard.Run("a collapsed run", func() { *value, err = job.Run(f.ctx) }, func(e *guard.PanicError) {
		if e != nil {
			err = e
		}
		g.finish(f, value, err)
		g.guard.Contain("a collapsed run", job.After)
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
		s.group.leave(s.flight, nil)
		return *r.Val.(*T), true, r.Err
	case <-s.flight.ctx.Done(): // only a Goexit ends it while somebody waits
		return value, true, context.Cause(s.flight.ctx)
	case <-ctx.Done():
		s.group.leave(s.flight, errs.LastLeft(ctx))
		return value, false, errs.Ended(ctx)
	}
}

func (g *Group[T]) leave(f *flight[T], cause error) {
	g.mu.Lock()
	f.waiters--
	last := f.waiters == 0
	if last && f.success == nil {
		g.drop(f)
	}
	g.mu.Unlock()
	if last {
		f.cancel(cause)
	}
}

// finish lets nobody else wait for f, and keeps a success for the window.
func (g *Group[T]) finish(f *flight[T], value *T, err error) {
	now := g.clock.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.flights[f.key] != f || err != nil || now-f.began >= g.window {
		g.drop(f)
		return
	}
	g.calls.Forget(f.key)
	f.success = value
	g.recent = append(g.recent, f)
}

// drop lets nobody else join f. Those who have joined keep waiting for it.
func (g *Group[T]) drop(f *flight[T]) {
	if f != nil && g.flights[f.key] == f {
		delete(g.flights, f.key)
		g.calls.Forget(f.key)
	}
}

func (g *Group[T]) sweep(now time.Duration) {
	for len(g.recent) > 0 && now-g.recent[0].began >= g.window {
		g.drop(g.recent[0])
		g.recent[0], g.recent = nil, g.recent[1:]
	}
}

// Forget ends the sharing of key's run, in flight or within its window. Those
// already waiting still get its result.
func (g *Group[T]) Forget(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.drop(g.flights[key])
}

// ForgetAll is Forget for every key.
func (g *Group[T]) ForgetAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.flights {
		g.drop(f)
	}
	g.recent = nil
}
