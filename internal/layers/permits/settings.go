// Package permits is the mechanism behind package bulkhead, with the methods
// that only the engine calls.
package permits

import "time"

// Ceiling bounds the calls that run at once while the limit is auto. It is above
// what 5,000 calls a second need at 3 s each.
const Ceiling = 1 << 14

// Mode is bulkhead.Mode.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"
	Observe Mode = "observe"
)

// Settings are bulkhead.Settings, which documents and validates them.
type Settings struct {
	Enabled      bool
	Limit, Queue int
	MaxWait      time.Duration
	Adaptive     bool
	Mode         Mode
}

// Stats is bulkhead.Stats, which documents it.
type Stats struct {
	InFlight, Streams, Queued, Limit int
	Lowered                          bool
	UsualLatency                     time.Duration
	Reason                           string
}

// Options are the parts of a bulkhead that do not change.
type Options struct {
	// OnChange gets each change, in order, one at a time and with no lock held.
	OnChange func(Change)
	// Epoch is the origin of every time that is given to the bulkhead.
	Epoch time.Time
}

// Change says that a learned limit has come into force, or has been lifted.
type Change struct {
	Lowered bool
	Reason  string
}
