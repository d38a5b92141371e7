package bulkhead

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// These leave a setting to the bulkhead, as "auto" does in text.
const (
	AutoLimit int           = 0
	AutoQueue int           = math.MinInt
	AutoWait  time.Duration = math.MinInt64
)

// Ceiling bounds the calls that run, and those that wait, while the limit is auto.
// It is above what 5,000 calls a second need at 3 s each.
const Ceiling = 1 << 14

// Mode is what a bulkhead does with its limit.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"    // enforce it
	Observe Mode = "observe" // learn it and report it, but delay and reject nothing
)

// Settings are the bulkhead.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the limit on. Calls are counted either way. Default true.
	Enabled bool
	// Limit is how many calls run at once. Default [AutoLimit]: up to [Ceiling]
	// until overload is proved, and then what the dependency can serve.
	Limit int
	// Queue is how many callers may wait; 0 means none. Default [AutoQueue]:
	// 1,024 at a fixed limit, and [Ceiling] at a learned one.
	Queue int
	// MaxWait is how long a caller may wait. Default [AutoWait]: 1s at a fixed
	// limit, and at a learned one as long as the call could still be served. At a
	// fixed limit, no caller waits for more than half of its time.
	MaxWait time.Duration
	// Adaptive learns the limit as AutoLimit does, with Limit as the ceiling.
	// Default false.
	Adaptive bool
	// Mode defaults to Auto, which is also what the empty mode means.
	Mode Mode
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Enabled: true, Limit: AutoLimit, Queue: AutoQueue, MaxWait: AutoWait, Mode: Auto}
}

// waiting returns how many callers may wait, and for how long.
func (s *Settings) waiting() (queue int, wait time.Duration) {
	queue, wait = 1024, time.Second
	if s.Limit == AutoLimit || s.Adaptive {
		queue, wait = Ceiling, NoDeadline
	}
	if s.Queue != AutoQueue {
		queue = s.Queue
	}
	if s.MaxWait != AutoWait {
		wait = s.MaxWait
	}
	return queue, wait
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.OrAuto(s.Limit == AutoLimit, check.AtLeast("bulkhead.limit", s.Limit, 1)),
		check.OrAuto(s.Queue == AutoQueue, check.AtLeast("bulkhead.queue", s.Queue, 0)),
		check.OrAuto(s.MaxWait == AutoWait, check.AtLeast("bulkhead.max_wait", s.MaxWait, 0)),
		check.OneOf("bulkhead.mode", cmp.Or(s.Mode, Auto), Auto, Observe),
	)
}
