// Package permits is the mechanism behind package bulkhead, with the methods
// that only the engine calls.
package permits

import "time"

// Settings are bulkhead.Settings, which documents and validates them.
type Settings struct {
	Enabled      bool
	Limit, Queue int
	MaxWait      time.Duration
	Adaptive     bool
}

// Stats is bulkhead.Stats, which documents it.
type Stats struct{ InFlight, Queued, Limit int }
