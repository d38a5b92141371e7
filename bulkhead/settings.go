package bulkhead

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the bulkhead.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the limit on. Calls are counted either way. Default true.
	Enabled bool
	// Limit is how many calls run at once. Default 256.
	Limit int
	// Queue is how many callers may wait; 0 means none. Default 1024.
	Queue int
	// MaxWait is how long a caller may wait. Default 1s.
	MaxWait time.Duration
	// Adaptive finds the dependency's capacity, with Limit as the ceiling, and
	// keeps the queue short under lasting overload. Default false.
	Adaptive bool
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Enabled: true, Limit: 256, Queue: 1024, MaxWait: time.Second}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.AtLeast("bulkhead.limit", s.Limit, 1),
		check.AtLeast("bulkhead.queue", s.Queue, 0),
		check.AtLeast("bulkhead.max_wait", s.MaxWait, 0),
	)
}
