// Package breaker is the mechanism behind package circuit, with the methods
// that only the engine calls.
package breaker

import "time"

// Mode is circuit.Mode.
type Mode string

// The modes.
const (
	Auto      Mode = "auto"
	ForceOpen Mode = "force_open"
	Observe   Mode = "observe"
	Throttle  Mode = "throttle"
)

// Settings are circuit.Settings, which documents and validates them.
type Settings struct {
	Enabled                     bool
	FailureRate                 float64
	MinCalls                    int
	Window, OpenFor, MaxOpenFor time.Duration
	Probes                      int
	SlowCall                    time.Duration
	SlowRate                    float64
	DeadlineFloor               time.Duration
	Mode                        Mode
	ThrottleMargin              float64
}
