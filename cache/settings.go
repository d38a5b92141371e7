package cache

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the cache.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the cache on. Turning it off empties it. Default true.
	Enabled bool
	// TTL is how long an entry is fresh. Default 1m.
	TTL time.Duration
	// MaxEntries bounds the entries; the least recently used goes first. Default 10000.
	MaxEntries int
	// MaxBytes bounds the bytes of the keys and values in the same way; see
	// [Options.Size]. Default 0: off.
	MaxBytes int
	// StaleIfError is how long past its TTL an entry may answer for a failed
	// call. Default 0: off.
	StaleIfError time.Duration
	// StoreTimeout bounds each operation on a [Store]. Default 50ms.
	StoreTimeout time.Duration
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Enabled: true, TTL: time.Minute, MaxEntries: 10000, StoreTimeout: 50 * time.Millisecond}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.Positive("cache.ttl", s.TTL),
		check.AtLeast("cache.max_entries", s.MaxEntries, 1),
		check.AtLeast("cache.max_bytes", s.MaxBytes, 0),
		check.AtLeast("cache.stale_if_error", s.StaleIfError, 0),
		check.Positive("cache.store_timeout", s.StoreTimeout),
	)
}
