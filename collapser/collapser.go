package collapser

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Collapser shares runs that return a T. It is safe for concurrent use. The zero
// Collapser must be configured before it is used.
type Collapser[T any] struct {
	enabled atomic.Bool
	guard   guard.Guard
	stacks  stacks

	// singleflight starts each run and wakes the callers who wait for it.
	// A flight adds what singleflight lacks: a context that ends when the last of
	// them has left, a time after which nobody joins, and the window.
	//
	// Invariant: under mu, calls has a call for a key exactly when flights has an
	// unfinished flight for it.
	calls singleflight.Group

	mu      sync.Mutex
	clock   *clock.Clock
	window  time.Duration
	flights map[string]*flight[T]
	recent  []*flight[T] // successes within their window, oldest end first
}

// New returns a Collapser. s.Enabled must be set.
func New[T any](s Settings) (*Collapser[T], error) {
	c := new(Collapser[T])
	if err := cmp.Or(c.Configure(s), check.On("collapser.enabled", "Enabled", s.Enabled)); err != nil {
		return nil, err
	}
	return c, nil
}

// Configure changes the settings, for runs under way too. Switching the collapser
// off forgets every run.
func (c *Collapser[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	c.enabled.Store(s.Enabled)
	c.mu.Lock()
	if c.clock == nil {
		c.clock = clock.New()
	}
	c.window = s.Window
	c.mu.Unlock()
	if !s.Enabled {
		c.ForgetAll()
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
	if !c.enabled.Load() || key == "" {
		return fn(ctx)
	}
	value, _, err := c.Join(ctx, key, clock.Never, plainJob[T](fn)).Wait(ctx)
	return value, err
}

// Forget ends the sharing of key's run, in flight or within its window. Those
// already waiting still get its result. Call it after a write.
func (c *Collapser[T]) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.flights[key])
}

// ForgetAll is Forget for every key.
func (c *Collapser[T]) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flights {
		c.drop(f)
	}
	c.recent = nil
}

// plainJob is the function of Do.
type plainJob[T any] func(context.Context) (T, error)

func (fn plainJob[T]) Run(ctx context.Context) (T, error) { return fn(ctx) }
func (plainJob[T]) After()                                {}
