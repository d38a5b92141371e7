package retrypolicy

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the retry.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns retry on in a command. [From] refuses false. Default false.
	Enabled bool
	// MaxAttempts includes the first attempt. Default 3.
	MaxAttempts int
	// Backoff is how waits grow. Default Exponential.
	Backoff Backoff
	// Delay is the first wait, and the least of any. Default 100ms.
	Delay time.Duration
	// MaxDelay caps each wait, unless Delay is larger. Default 10s.
	MaxDelay time.Duration
	// Jitter spreads each wait by up to this share either way, within Delay
	// and MaxDelay. Default 0.5.
	Jitter float64
	// Budget is the share of first attempts that a [Budget] lets be retried in
	// any 10 seconds; 0 lifts the budget. Default 0.2.
	Budget float64
	// BudgetFloor is how many retries it allows beyond that share. Default 100.
	BudgetFloor int
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{
		MaxAttempts: 3,
		Backoff:     Exponential,
		Delay:       100 * time.Millisecond,
		MaxDelay:    10 * time.Second,
		Jitter:      0.5,
		Budget:      0.2,
		BudgetFloor: 100,
	}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.AtLeast("retry.max_attempts", s.MaxAttempts, 1),
		check.OneOf("retry.backoff", s.Backoff, Constant, Linear, Exponential, Fibonacci),
		check.AtLeast("retry.delay", s.Delay, 0),
		check.AtLeast("retry.max_delay", s.MaxDelay, 0),
		check.Rate("retry.jitter", s.Jitter),
		s.validateBudget(),
	)
}

func (s Settings) validateBudget() error {
	return errors.Join(check.Rate("retry.budget", s.Budget), check.AtLeast("retry.budget_floor", s.BudgetFloor, 0))
}
