package collapser

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the collapser.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled lets calls with equal keys share a run. Default false.
	Enabled bool
	// Window is how long after a run began its success is still shared. Default 100ms.
	Window time.Duration
	// Batch lets a [Batcher] gather keys; while it is off, each key is a batch
	// of its own. Default true.
	Batch bool
	// BatchWindow is how long a batch waits for more keys. Default 5ms.
	BatchWindow time.Duration
	// BatchSize sends a batch early once it has this many keys. Default 100.
	BatchSize int
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Window: 100 * time.Millisecond, Batch: true, BatchWindow: 5 * time.Millisecond, BatchSize: 100}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.AtLeast("collapser.window", s.Window, 0),
		check.AtLeast("collapser.batch_window", s.BatchWindow, 0),
		check.AtLeast("collapser.batch_size", s.BatchSize, 1),
	)
}
