package timeout

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the timeout.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns both limits on. While it is off, the function runs on the
	// caller's goroutine. Default true.
	Enabled bool
	// Limit bounds one attempt. Default 5s.
	Limit time.Duration
	// Total bounds all attempts and waits together; 0 means none. Default 0.
	Total time.Duration
	// Grace is how long to wait for a function that was cancelled before
	// leaving it behind. Default 10ms.
	Grace time.Duration
	// Inline runs the function on the caller's goroutine and always waits for
	// it. Fastest; for functions that honour their context. Default false.
	Inline bool
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Enabled: true, Limit: 5 * time.Second, Grace: 10 * time.Millisecond}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.Positive("timeout.limit", s.Limit),
		check.AtLeast("timeout.total", s.Total, 0),
		check.AtLeast("timeout.grace", s.Grace, 0),
	)
}
