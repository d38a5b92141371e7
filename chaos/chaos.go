package chaos

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/check"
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

// Injector holds settings that can change. It is safe for concurrent use.
type Injector struct{ settings atomic.Pointer[Settings] }

// New returns an injector. s.Enabled must be set.
func New(s Settings) (*Injector, error) {
	in := new(Injector)
	if err := cmp.Or(in.Configure(s), check.On("chaos.enabled", "Enabled", s.Enabled)); err != nil {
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
