package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
)

// Result is what became of a scenario.
type Result struct {
	Calls   Calls
	Changes []Change
	// Served is the share of a server's capacity that was of use during the
	// incident: how busy its workers were, times the share of their answers for
	// which a caller was still waiting.
	Served float64
	Stats  command.Stats // of the first process, at the last arrival
}

// Call is one caller.
type Call struct {
	At, Took  time.Duration
	Kind      string // of its caller
	Item      int    // its number among the calls of that kind, from 0
	Endpoint  string // of its latest run
	Err       error
	Process   int
	Sent      int // how often it reached the server
	Succeeded bool
	Low       bool

	kind int // the index of Kind
}

// Change is something that a circuit or a limit did.
type Change struct {
	At        time.Duration
	Process   int
	Partition string
	Kind      events.Kind
	Reason    string
}

// Story tells the first changes of the first process, one on each line.
func (r Result) Story() string {
	var lines []string
	for _, c := range r.Changes {
		if c.Process == 0 && len(lines) < 12 {
			lines = append(lines, fmt.Sprintf("%9.3fs %s", c.At.Seconds(), c.Reason))
		}
	}
	return strings.Join(lines, "\n")
}

// Calls are callers in the order of their arrival.
type Calls []Call

// Where returns the calls that keep accepts.
func (cs Calls) Where(keep func(Call) bool) Calls {
	var kept Calls
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Between returns the calls that came from one time until another.
func (cs Calls) Between(from, until time.Duration) Calls {
	return cs.Where(func(c Call) bool { return c.At >= from && c.At < until })
}

// Of returns the calls of one kind of caller.
func (cs Calls) Of(kind string) Calls { return cs.Where(func(c Call) bool { return c.Kind == kind }) }

// Shares returns the share of the calls that succeeded, by kind of caller.
func (cs Calls) Shares() map[string]float64 {
	calls, shares := map[string]float64{}, map[string]float64{}
	for _, c := range cs {
		calls[c.Kind]++
		if c.Succeeded {
			shares[c.Kind]++
		}
	}
	for kind, n := range calls {
		shares[kind] /= n
	}
	return shares
}

// Successes returns the calls that succeeded.
func (cs Calls) Successes() Calls { return cs.Where(func(c Call) bool { return c.Succeeded }) }

// Unsent returns the calls that never reached the server.
func (cs Calls) Unsent() Calls { return cs.Where(func(c Call) bool { return c.Sent == 0 }) }

// Waiting returns the time that the callers spent, in all.
func (cs Calls) Waiting() (sum time.Duration) {
	for _, c := range cs {
		sum += c.Took
	}
	return sum
}

// P99 returns the 99th percentile of the calls' times, or 0 if there is none.
func (cs Calls) P99() time.Duration {
	if len(cs) == 0 {
		return 0
	}
	times := make([]time.Duration, len(cs))
	for i, c := range cs {
		times[i] = c.Took
	}
	slices.Sort(times)
	return times[(len(times)-1)*99/100]
}

// Fairness returns Jain's index of the calls by process: 1 if all have as many,
// and 1/processes if one has them all.
func (cs Calls) Fairness(processes int) float64 {
	shares := make([]float64, processes)
	for _, c := range cs {
		shares[c.Process]++
	}
	var squares float64
	for _, n := range shares {
		squares += n * n
	}
	return float64(len(cs)) * float64(len(cs)) / (float64(processes) * squares)
}
