package collapser

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/flight"
)

// Collapser shares runs that return a T. It is safe for concurrent use.
type Collapser[T any] struct {
	enabled atomic.Bool
	flights *flight.Group[T]
}

// New returns a Collapser. s.Enabled must be set.
func New[T any](s Settings) (*Collapser[T], error) {
	c := &Collapser[T]{flights: flight.New[T](clock.New())}
	if err := cmp.Or(c.Configure(s), check.On("collapser.enabled", "Enabled", s.Enabled)); err != nil {
		return nil, err
	}
	return c, nil
}

// Configure changes the settings, for runs under way too.
func (c *Collapser[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	c.enabled.Store(s.Enabled)
	c.flights.SetWindow(s.Window)
	if !s.Enabled {
		c.flights.ForgetAll()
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
	value, _, err := c.flights.Join(ctx, key, clock.Never, job[T](fn)).Wait(ctx)
	return value, err
}

// Forget ends the sharing of key's run, in flight or within its window. Those
// already waiting still get its result. Call it after a write.
func (c *Collapser[T]) Forget(key string) { c.flights.Forget(key) }

// ForgetAll is Forget for every key.
func (c *Collapser[T]) ForgetAll() { c.flights.ForgetAll() }

type job[T any] func(context.Context) (T, error)

func (fn job[T]) Run(ctx context.Context) (T, error) { return fn(ctx) }
func (job[T]) After()                                {}
