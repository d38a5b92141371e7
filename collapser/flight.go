package collapser

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

type flight[T any] struct {
	key          string
	began, until time.Duration
	waiters      atomic.Int32 // it rises only under the collapser's lock
	values       values
	ctx          context.Context
	cancel       context.CancelCauseFunc
	value        T
	finished     bool // only the run's goroutine uses this
	succeeded    bool // the run has ended, and its window was still open
}

// values is context.WithoutCancel with no allocation of its own. It serves only as the
// parent of a context that can be cancelled, which hides the first caller's cause.
type values struct{ context.Context }

func (*values) Deadline() (deadline time.Time, ok bool) { return deadline, false }
func (*values) Done() <-chan struct{}                   { return nil }
func (*values) Err() error                              { return nil }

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

func (c *Collapser[T]) canJoin(f *flight[T], now time.Duration) bool {
	if f.succeeded {
		return now-f.began < c.window
	}
	return now < f.until
}

// Join is the first half of [Collapser.Do], for a caller who must know whether its own
// job runs. It joins the run for key, or starts job if there is none, even while the
// collapser is off. The caller must go on to [Share.Wait]. A new run has ctx's values,
// and takes no more callers after limit or ctx's deadline. So a run that hangs does not
// hold its key for as long as new callers keep coming.
func (c *Collapser[T]) Join(ctx context.Context, key string, limit time.Duration, job Job[T]) Share[T] {
	now := c.clock.Now()
	limit = max(min(limit, clock.Left(ctx)), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep(now)
	switch f := c.flights[key]; {
	case f == nil:
	case !c.canJoin(f, now):
		c.drop(f)
	case f.succeeded:
		return Share[T]{flight: f}
	default:
		f.waiters.Add(1)
		return Share[T]{owner: c, flight: f, result: c.calls.DoChan(key, nil)}
	}
	f := &flight[T]{key: key, began: now, until: clock.Add(now, limit), values: values{ctx}}
	f.waiters.Store(1)
	f.ctx, f.cancel = context.WithCancelCause(&f.values)
	if c.flights == nil {
		c.flights = make(map[string]*flight[T])
	}
	c.flights[key] = f
	result := c.calls.DoChan(key, func() (any, error) { return nil, c.run(f, job) })
	return Share[T]{Started: true, owner: c, flight: f, result: result}
}

// place names a shared run in the log of panics.
const place = "a collapsed run"

// run makes f's run on singleflight's goroutine. It nests few calls, since the goroutine's
// first stack is small.
func (c *Collapser[T]) run(f *flight[T], job Job[T]) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = c.crash(f, job, recover())
		}
	}()
	stack := c.stacks.prepare(&returned)
	f.value, err = job.Run(f.ctx)
	c.finish(f, err)
	if _, plain := job.(plainJob[T]); !plain {
		c.guard.Contain(place, job.After)
	}
	c.stacks.learn(&returned, stack)
	returned = true
	return err
}

// crash ends a run that did not return. singleflight would end the process on a panic, and
// never answers a Goexit. So the waiters learn of either as the cause of f's context.
func (c *Collapser[T]) crash(f *flight[T], job Job[T], recovered any) error {
	e := guard.Capture(recovered)
	defer f.cancel(e)
	if !f.finished { // else it was After that ended the goroutine
		c.guard.Log(place, e)
		c.finish(f, e)
		c.guard.Contain(place, job.After)
	}
	return e
}

// Wait returns the run's result, or leaves with ctx's error if ctx ends first.
// The last to leave cancels the run.
func (s Share[T]) Wait(ctx context.Context) (value T, received bool, err error) {
	if s.Ready() {
		return s.flight.value, true, nil
	}
	select {
	case r := <-s.result:
		if s.flight.waiters.Add(-1) == 0 { // nobody joins a run that has ended
			s.flight.cancel(nil)
		}
		return s.flight.value, true, r.Err
	case <-s.flight.ctx.Done(): // only a crash ends it while somebody waits
		return value, true, context.Cause(s.flight.ctx)
	case <-ctx.Done():
		s.owner.leave(s.flight, errs.LastLeft(ctx))
		return value, false, errs.Ended(ctx)
	}
}

func (c *Collapser[T]) leave(f *flight[T], cause error) {
	c.mu.Lock()
	last := f.waiters.Add(-1) == 0
	if last && !f.succeeded {
		c.drop(f)
	}
	c.mu.Unlock()
	if last {
		f.cancel(cause)
	}
}

// finish lets nobody else wait for f, and keeps a success for the window.
func (c *Collapser[T]) finish(f *flight[T], err error) {
	f.finished = true
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flights[f.key] != f || err != nil || c.window == 0 || c.clock.Now()-f.began >= c.window {
		c.drop(f)
		return
	}
	c.calls.Forget(f.key)
	f.succeeded = true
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
