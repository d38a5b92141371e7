package circuit

import (
	"cmp"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Mode is what a breaker does with what it knows.
type Mode string

// The modes.
const (
	Auto      Mode = "auto"       // reject while open
	ForceOpen Mode = "force_open" // reject everything, even if not enabled
	Observe   Mode = "observe"    // keep state and report changes, but reject nothing
	Throttle  Mode = "throttle"   // never open; shed a share of calls as the dependency fails them
)

// These zero values make a setting learned, as "auto" does in text.
const (
	AutoFailureRate float64       = 0
	AutoOpenFor     time.Duration = 0
)

// Settings are the circuit.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the breaker on. Default true.
	Enabled bool
	// FailureRate opens the circuit when this share of the window failed.
	// Default [AutoFailureRate]: it opens on a run of failures that is long both
	// in calls and in time.
	FailureRate float64
	// MinCalls is how many calls the window must hold for rates to count. While
	// it holds fewer, this many failures in a row open the circuit. Under
	// AutoFailureRate it is the run that opens a circuit with no history, and the
	// shortest run that opens any other. Default 20.
	MinCalls int
	// Window is how far back calls count. It moves in tenths. Default 10s.
	Window time.Duration
	// OpenFor is how long the circuit stays open before a probe. Default
	// [AutoOpenFor]: 8% of the outage so far, from 25ms to about a second.
	OpenFor time.Duration
	// MaxOpenFor lets that time double after each failed probe, up to this.
	// Under AutoOpenFor it is the longest wait. Default 0: no growth.
	MaxOpenFor time.Duration
	// Probes is how many successes close the circuit. No more are sent at once,
	// except that under AutoOpenFor one success is sought by a round of calls.
	// Default 1.
	Probes int
	// SlowCall is the duration above which a call is slow. Default 0: off.
	SlowCall time.Duration
	// SlowRate opens the circuit when this share of the window was slow. Default 0.5.
	SlowRate float64
	// DeadlineFloor is how long a call must have run for the caller's own
	// deadline to count as a failure. Default 100ms.
	DeadlineFloor time.Duration
	// Mode defaults to Auto.
	Mode Mode
	// ThrottleMargin is how much more than the dependency serves is still sent
	// to it in Throttle mode. Default 1: as much again, so that shedding starts
	// when half of the calls fail.
	ThrottleMargin float64
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{
		Enabled:        true,
		FailureRate:    AutoFailureRate,
		MinCalls:       20,
		Window:         10 * time.Second,
		OpenFor:        AutoOpenFor,
		Probes:         1,
		SlowRate:       0.5,
		DeadlineFloor:  100 * time.Millisecond,
		Mode:           Auto,
		ThrottleMargin: 1,
	}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.OrAuto(s.FailureRate == AutoFailureRate, check.PositiveRate("circuit.failure_rate", s.FailureRate)),
		check.AtLeast("circuit.min_calls", s.MinCalls, 1),
		check.AtLeast("circuit.window", s.Window, time.Millisecond),
		check.OrAuto(s.OpenFor == AutoOpenFor, check.AtLeast("circuit.open_for", s.OpenFor, time.Millisecond)),
		check.AtLeast("circuit.max_open_for", s.MaxOpenFor, 0),
		check.AtLeast("circuit.probes", s.Probes, 1),
		check.AtLeast("circuit.slow_call", s.SlowCall, 0),
		check.PositiveRate("circuit.slow_rate", s.SlowRate),
		check.AtLeast("circuit.deadline_floor", s.DeadlineFloor, 0),
		check.OneOf("circuit.mode", s.Mode, Auto, ForceOpen, Observe, Throttle),
		check.PositiveRate("circuit.throttle_margin", s.ThrottleMargin),
	)
}

// rules are valid settings, with what follows from them worked out once.
type rules struct {
	Settings
	observe, throttle bool
	learnsRate        bool       // failure_rate is auto, in a mode that opens
	learnsWait        bool       // open_for is auto
	inRounds          bool       // no number that the user gave says how to probe
	forced            *OpenError // set in ForceOpen mode
}

func newRules(s Settings) *rules {
	r := &rules{Settings: s, observe: s.Mode == Observe, throttle: s.Mode == Throttle, learnsWait: s.OpenFor == AutoOpenFor}
	r.learnsRate = s.FailureRate == AutoFailureRate && !r.throttle
	r.inRounds = r.learnsWait && s.Probes == 1
	if s.Mode == ForceOpen {
		r.forced = &OpenError{forced: cmp.Or(s.OpenFor, forcedHint)}
	}
	return r
}

func (r *rules) isSlow(took time.Duration) bool { return r.SlowCall > 0 && took > r.SlowCall }
