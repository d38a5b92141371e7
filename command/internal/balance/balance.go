// Package balance chooses among a command's endpoints by what their recent calls
// showed. Going elsewhere costs a call nothing, so it acts on suspicion: an
// endpoint is in doubt after a few failures or overdue calls, and is passed over
// until a probe or its health check succeeds.
package balance

import (
	"slices"
	"sync"
	"time"
)

const (
	// strikes failures in a row, or overdue calls, put an endpoint in doubt. With one
	// call in twenty failing at random, that happens once in 8,000 calls.
	strikes = 3
	// A call is overdue at overdueBy times the slowest recent success, and never
	// before leastPatience, which a pause of our own scheduler could take.
	overdueBy, leastPatience = 2, 20 * time.Millisecond
	// coldPeak stands in for the slowest success while there is none, so that a process
	// which starts while an endpoint hangs does not send it every call until one times out.
	coldPeak = 5 * time.Second
	// peakMemory is about how many successes the slowest is remembered for.
	peakMemory = 64
	// gain is the weight of one call in an endpoint's averages.
	gain = 1.0 / 8

	// An endpoint that is slowerBy times slower than the best of its rank gets
	// fewer calls. Below that, the difference may be chance.
	slowerBy = 2
	// noticeable is added to each latency before two are compared.
	noticeable = time.Millisecond
	// failureWeight is how many times more loaded an endpoint seems if all its calls fail.
	failureWeight = 100

	// The wait between two probes doubles from firstWait, which makes a doubt that
	// was chance brief, to longestWait, which keeps probes out of the 99th percentile.
	firstWait, longestWait = 100 * time.Millisecond, time.Second
	// riskyEvery is how many runs lie between two probes that could lose their
	// call. With the calls that raised the doubt, fewer than one in twenty is lost.
	riskyEvery = 25
	// An endpoint that gets no calls because of its weight is tried again after
	// longestWait and trialRuns, so that trials stay out of the 99th percentile.
	trialRuns = 200
	// longestIdle is how long it waits for that however few calls there are, and how
	// long a probe waits for a call that can be moved.
	longestIdle = 30 * time.Second
	// maxAvoided bounds how long an endpoint that asked for a wait is passed over.
	maxAvoided = 5 * time.Minute
)

// Balancer knows the endpoints of one group. It is safe for concurrent use, and
// its zero value has none. Times are readings of one clock.
type Balancer struct {
	mu        sync.Mutex
	endpoints []*Endpoint
	latency   float64 // of the successes of all, in nanoseconds

	runs         uint64
	probedAt     uint64        // the count of runs at the latest probe
	movableUntil time.Duration // until then, a call that can be moved is expected
}

// Add returns the endpoint of that name, made with the rank if it is new.
func (b *Balancer) Add(name string, rank int) *Endpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.endpoints, func(e *Endpoint) bool { return e.Name == name })
	if i >= 0 {
		return b.endpoints[i]
	}
	e := &Endpoint{Name: name, rank: rank, balancer: b}
	b.endpoints = append(b.endpoints, e)
	return e
}

// Reset forgets what the endpoints' calls have shown.
func (b *Balancer) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.endpoints {
		e.record = record{}
	}
}

// Stats is an endpoint at one moment.
type Stats struct {
	Name     string
	Rank     int
	Doubted  bool
	InFlight int
	Runs     uint64
	Latency  time.Duration
}

// Stats returns each endpoint, in the order in which they were added.
func (b *Balancer) Stats(now time.Duration) (all []Stats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.endpoints {
		all = append(all, Stats{
			Name: e.Name, Rank: e.rank, Doubted: e.doubted(now), InFlight: e.inFlight, Runs: e.runs, Latency: time.Duration(e.latency),
		})
	}
	return all
}
