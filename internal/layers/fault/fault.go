// Package fault draws and injects the faults of package chaos.
package fault

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// ErrInjected is the error that stands in for a call.
var ErrInjected = errors.New("chaos: injected failure")

// Settings has the fields of chaos.Settings, so that one converts to the other.
type Settings struct {
	Enabled     bool
	ErrorRate   float64
	LatencyRate float64
	Latency     time.Duration
}

// Fault is what is done to one call. The zero Fault does nothing.
type Fault struct {
	Delay time.Duration
	Fail  bool
}

// Draw picks the fault for one call.
func Draw(s Settings) (f Fault) {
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
	err := clock.Sleep(ctx, f.Delay)
	if err != nil || !f.Fail {
		return err
	}
	return ErrInjected
}
