package hedge

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the hedge.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns hedging on. Default false.
	Enabled bool
	// Delay is how long a run may take before another starts. Default 0: follow Quantile.
	Delay time.Duration
	// Quantile is the share of recent calls that end before a hedge would
	// start. It applies while Delay is 0. Default 0.95.
	Quantile float64
	// Max is how many further runs one attempt may start. Default 1.
	Max int
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Quantile: 0.95, Max: 1} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.AtLeast("hedge.delay", s.Delay, 0),
		check.PositiveRate("hedge.quantile", s.Quantile),
		check.AtLeast("hedge.max", s.Max, 1),
	)
}
