package circuit

import (
	"errors"
	"math"
	"time"

	"github.com/sony/gobreaker/v2"
)

var (
	errFailed = errors.New("the call failed")
	errSlow   = errors.New("the probe was slow")
	errRate   = errors.New("the call brought the window to a rate that opens the circuit")
)

// machine is the circuit's state machine, which gobreaker runs. It counts the
// failures in a row, opens, counts the probes that succeed, and closes or opens
// again. It is told of outcomes as they come, but not of a success that follows a
// success, which would change nothing and cost a healthy call two locks.
//
// When a probe may go is not its business, because its wait can neither grow nor
// be read. The breaker's lock guards it. A nil machine has seen no failure.
type machine struct {
	*gobreaker.CircuitBreaker[struct{}]
	probes int // the successes that close it
}

// newMachine returns a closed machine, which asks opens at each failure.
func newMachine(probes int, opens func(run int) bool) *machine {
	return &machine{probes: probes, CircuitBreaker: gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(min(probes, math.MaxInt32)),
		Timeout:     time.Nanosecond,
		ReadyToTrip: func(c gobreaker.Counts) bool { return opens(int(c.ConsecutiveFailures)) },
	})}
}

// report takes a call's outcome, which is nil for a success.
func (m *machine) report(outcome error) {
	_, _ = m.Execute(func() (struct{}, error) { return struct{}{}, outcome })
}

func (m *machine) closed() bool { return m.State() == gobreaker.StateClosed }

// run returns the failures in a row.
func (m *machine) run() int {
	if m == nil {
		return 0
	}
	return int(m.Counts().ConsecutiveFailures)
}

// wanted returns how many more probes must succeed.
func (m *machine) wanted() int { return m.probes - int(m.Counts().ConsecutiveSuccesses) }
