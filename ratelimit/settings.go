package ratelimit

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the ratelimit.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the limit on. Default false.
	Enabled bool
	// Rate is the calls a second in the long run. Default 100.
	Rate float64
	// Burst is how many calls may pass at once after a pause. Default 100.
	Burst int
	// MaxWait is how long a call may wait for its turn. Default 0: not at all.
	MaxWait time.Duration

	// These matter only to the commands of a registry that has a [Store].

	// PerProcess keeps the limit to this process all the same. Default false.
	PerProcess bool
	// StoreTimeout is how long the store may take to answer before the process
	// falls back to its share. Default 0, which is 50ms.
	StoreTimeout time.Duration
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Rate: 100, Burst: 100} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.PositiveNumber("ratelimit.rate", s.Rate),
		check.AtLeast("ratelimit.burst", s.Burst, 1),
		check.AtLeast("ratelimit.max_wait", s.MaxWait, 0),
		check.AtLeast("ratelimit.store_timeout", s.StoreTimeout, 0),
	)
}
