// Package balance orders a command's endpoints by what their recent calls showed.
package balance

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// An endpoint that is this many times slower than the best of its rank gets
	// fewer calls. Below that, the difference may be chance.
	slowerBy = 2
	// noticeable is added to each latency before two are compared.
	noticeable = time.Millisecond
	// failureWeight is how many times more loaded an endpoint seems if all its calls fail.
	failureWeight = 100
	// gain is the weight of one call in an endpoint's averages.
	gain = 1.0 / 8

	// An endpoint that gets no calls because it was slow or failing is tried again
	// after trialEvery, once its rank has had trialCalls, so that trials stay out
	// of the 99th percentile; or after trialAtLatest however few calls there are.
	trialEvery    = time.Second
	trialCalls    = 200
	trialAtLatest = 30 * time.Second
	// maxAvoided bounds how long an endpoint that asked for a wait is passed over.
	maxAvoided = 5 * time.Minute
)

// Balancer knows the endpoints of one group. It is safe for concurrent use, and
// its zero value has none. Times are readings of one clock.
type Balancer struct {
	mu        sync.Mutex
	endpoints []*Endpoint
	runs      uint64
}

// Endpoint is one place that calls can go to.
type Endpoint struct {
	Name string
	Rank int

	balancer *Balancer // whose lock guards the rest
	inFlight int
	runs     uint64
	lastRun  uint64 // the balancer's count of runs when this one last got one
	lastAt   time.Duration
	onTrial  bool    // the next outcome replaces the averages
	latency  float64 // of successes, in nanoseconds; 0 until known
	failures float64 // their share
	avoided  time.Duration
}

// Add returns the endpoint of that name, made with the rank if it is new.
func (b *Balancer) Add(name string, rank int) *Endpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.endpoints, func(e *Endpoint) bool { return e.Name == name })
	if i >= 0 {
		return b.endpoints[i]
	}
	e := &Endpoint{Name: name, Rank: rank, balancer: b}
	b.endpoints = append(b.endpoints, e)
	return e
}

// Choice is an endpoint as one call sees it.
type Choice struct {
	*Endpoint
	Index int // the caller's own
	Rank  int // as the caller's command has it

	Avoided bool // it has asked for a wait that has not passed
	Awaited bool // it has runs in flight, and got the latest within trialEvery
	load    float64
}

// Order sorts choices, best first: by rank, and within a rank by the calls in
// flight, weighed by how slow and how failing each has lately been. Equals take turns.
func (b *Balancer) Order(choices []Choice, now time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.SortFunc(choices, func(x, y Choice) int { return cmp.Compare(x.Rank, y.Rank) })
	var best averages
	for i := range choices {
		c := &choices[i]
		if i == 0 || c.Rank != choices[i-1].Rank {
			best = bestOfRank(choices[i:])
		}
		c.Avoided, c.load = now < c.avoided, float64(c.inFlight+1)*c.weight(best)
		c.Awaited = c.inFlight > 0 && now-c.lastAt < trialEvery
		if b.dueForTrial(c.Endpoint, now) {
			c.load = 0
		}
	}
	slices.SortFunc(choices, func(x, y Choice) int {
		switch {
		case x.Rank != y.Rank:
			return cmp.Compare(x.Rank, y.Rank)
		case x.load != y.load:
			return cmp.Compare(x.load, y.load)
		}
		return cmp.Compare(x.lastRun, y.lastRun)
	})
}

type averages struct{ latency, failures float64 }

// bestOfRank returns the best averages in the rank that sorted begins with, of
// the endpoints that have had a success.
func bestOfRank(sorted []Choice) averages {
	best := averages{latency: math.Inf(1), failures: 1}
	for i := 0; i < len(sorted) && sorted[i].Rank == sorted[0].Rank; i++ {
		if e := sorted[i].Endpoint; e.latency > 0 {
			best = averages{min(best.latency, e.latency), min(best.failures, e.failures)}
		}
	}
	return best
}

// weight is how many times worse c is than the best of its rank, or 1 if that
// may be chance.
func (c *Choice) weight(best averages) float64 {
	latency, failures := min(c.latency, best.latency), min(c.failures, best.failures)
	weight := (c.latency + float64(noticeable)) / (latency + float64(noticeable))
	if weight < slowerBy {
		weight = 1
	}
	if excess := c.failures - failures; excess > gain { // more than one failure
		weight *= 1 + failureWeight*excess
	}
	return weight
}

func (b *Balancer) dueForTrial(e *Endpoint, now time.Duration) bool {
	unused := now - e.lastAt
	return e.inFlight == 0 && (unused >= trialAtLatest || unused >= trialEvery && b.runs-e.lastRun >= trialCalls)
}

// Begin counts a run that is about to start. Call End for it once.
func (e *Endpoint) Begin(now time.Duration) {
	b := e.balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	e.onTrial = e.onTrial || b.dueForTrial(e, now)
	b.runs++
	e.inFlight++
	e.runs++
	e.lastRun, e.lastAt = b.runs, now
}

// Outcome is how a run went.
type Outcome uint8

// The outcomes.
const (
	Unknown Outcome = iota // it was cut short, so it would have taken at least that long
	Success
	Failure
)

// Observe takes how a run went, and after how long.
func (e *Endpoint) Observe(o Outcome, took time.Duration) {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	weight := gain
	if e.onTrial && o != Unknown {
		weight, e.onTrial = 1, false
	}
	switch latency := float64(max(took, 1)); {
	case o == Success && e.latency == 0:
		e.latency = latency
	case o == Success || latency > e.latency && e.latency > 0:
		e.latency += weight * (latency - e.latency)
	}
	switch o {
	case Success:
		e.failures -= weight * e.failures
	case Failure:
		e.failures += weight * (1 - e.failures)
	}
}

// End counts a run as over.
func (e *Endpoint) End() {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.inFlight--
}

// Avoid makes other endpoints go first for d, even those of a worse rank.
func (e *Endpoint) Avoid(now, d time.Duration) {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.avoided = max(e.avoided, now+min(d, maxAvoided))
}

// Reset forgets what the endpoints' calls have shown.
func (b *Balancer) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.endpoints {
		e.latency, e.failures, e.avoided = 0, 0, 0
	}
}

// Stats is an endpoint at one moment.
type Stats struct {
	Name     string
	Rank     int
	InFlight int
	Runs     uint64
	Latency  time.Duration
}

// Stats returns each endpoint, in the order in which they were added.
func (b *Balancer) Stats() (all []Stats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.endpoints {
		all = append(all, Stats{Name: e.Name, Rank: e.Rank, InFlight: e.inFlight, Runs: e.runs, Latency: time.Duration(e.latency)})
	}
	return all
}
