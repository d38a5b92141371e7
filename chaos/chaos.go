package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
)

// Settings are the chaos.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns injection on. Default false.
	Enabled bool
	// ErrorRate is the share of calls that get ErrInjected and do not run. Default 0.
	ErrorRate float64
	// LatencyRate is the share of calls that are first delayed. Default 0.
	LatencyRate float64
	// Latency is that delay. Default 1s.
	Latency time.Duration
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Latency: time.Second} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.Rate("chaos.error_rate", s.ErrorRate),
		check.Rate("chaos.latency_rate", s.LatencyRate),
		check.AtLeast("chaos.latency", s.Latency, 0),
	)
}

// ErrInjected is the error that stands in for a call.
var ErrInjected = errors.New("chaos: injected failure")

// Fault is what is done to one call. The zero Fault does nothing.
type Fault struct {
	Delay time.Duration
	Fail  bool
}

// Draw picks the fault for one call.
func (s *Settings) Draw() (f Fault) {
	if !s.Enabled {
		return f
	}
	if rand.Float64() < s.LatencyRate {
		f.Delay = s.Latency
	}
	f.Fail = rand.Float64() < s.ErrorRate
	return f
}

// Inject waits out the delay, and returns [ErrInjected], ctx's error or nil.
func (f Fault) Inject(ctx context.Context) error {
	if err := clock.Sleep(ctx, f.Delay); err != nil || !f.Fail {
		return err
	}
	return ErrInjected
}

// Injector holds settings that can change. It is safe for concurrent use.
type Injector struct{ settings atomic.Pointer[Settings] }

// New returns an injector.
func New(s Settings) (*Injector, error) {
	in := new(Injector)
	if err := in.Configure(s); err != nil {
		return nil, err
	}
	return in, nil
}

// Configure changes the settings for the calls that start from now on.
func (in *Injector) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	in.settings.Store(&s)
	return nil
}

// Do calls fn, unless a fault takes its place.
func Do[T any](ctx context.Context, in *Injector, fn func(context.Context) (T, error)) (none T, _ error) {
	if err := in.settings.Load().Draw().Inject(ctx); err != nil {
		return none, err
	}
	return fn(ctx)
}
