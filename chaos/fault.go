package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// ErrInjected is the error that stands in for a call.
var ErrInjected = errors.New("chaos: injected failure")

// Fault is what is done to one call. The zero Fault does nothing.
type Fault struct {
	Delay time.Duration // how long the call is held up
	Fail  bool          // whether it then gets ErrInjected, and does not run
}

// Draw picks the fault for one call.
func (s Settings) Draw() (f Fault) {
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
