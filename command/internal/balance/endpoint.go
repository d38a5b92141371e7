package balance

import (
	"cmp"
	"math"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Endpoint is one place that calls can go to.
type Endpoint struct {
	Name string

	balancer *Balancer // whose lock guards the rest
	rank     int       // in the first command that had it
	inFlight int
	runs     uint64
	lastRun  uint64 // the balancer's count of runs when this one last got one
	lastAt   time.Duration
	checking bool // its health check is running
	record
}

// record is what an endpoint's calls have shown.
type record struct {
	latency  float64       // of successes, in nanoseconds; 0 until known
	peak     time.Duration // the slowest recent one
	failures float64       // their share
	onTrial  bool          // the next outcome replaces the averages
	avoided  time.Duration // the end of the wait that it asked for

	// A quick refusal would make the endpoint look idle, and so draw all calls to
	// it. It therefore counts as in flight for as long as a success takes.
	shadows   float64
	shadowsAt time.Duration

	// These are since its latest answer.
	failed    int           // runs
	sent      int           // runs, but for those that ended with no verdict
	overdueAt time.Duration // of the run that brought sent to strikes
	wait      time.Duration // the latest between two probes
	nextProbe time.Duration
	vouched   bool // its health check has passed
}

func (e *Endpoint) doubted(now time.Duration) bool {
	return e.failed >= strikes || e.sent >= strikes && now >= e.overdueAt
}

// patience is how long a run may go unanswered before it is overdue, given the
// slowest recent success.
func patience(peak time.Duration) time.Duration {
	if peak == 0 || peak > clock.Never/overdueBy {
		return clock.Never
	}
	return max(overdueBy*peak, leastPatience)
}

func (e *Endpoint) dueForTrial(now time.Duration) bool {
	unused := now - e.lastAt
	return e.inFlight == 0 && (unused >= longestIdle || unused >= longestWait && e.balancer.runs-e.lastRun >= trialRuns)
}

func (e *Endpoint) shadowsLeft(now time.Duration) float64 {
	if e.shadows == 0 {
		return 0
	}
	return e.shadows * math.Exp(-float64(max(now-e.shadowsAt, 0))/e.balancer.latency)
}

// Begin counts a run that is about to start. Call End for it once.
func (e *Endpoint) Begin(now time.Duration) {
	b := e.balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	e.onTrial = e.onTrial || e.dueForTrial(now) || e.doubted(now)
	b.runs++
	e.inFlight++
	e.runs++
	e.lastRun, e.lastAt = b.runs, now
	if e.sent++; e.sent == strikes {
		e.overdueAt = clock.Add(now, patience(cmp.Or(e.peak, coldPeak)))
	}
	if e.wait == 0 {
		e.nextProbe = now + firstWait
	}
}

// Outcome is how a run went.
type Outcome uint8

// The outcomes.
const (
	Unknown Outcome = iota // it was cut short, or says nothing of the endpoint
	Success
	Answer // the endpoint works, but did not do the work, as with "not found"
	Denial // a quick refusal that is neither success nor failure, unless it is blamed
	Failure
)

// Observe takes how a run went, and after how long. A run that was cut short
// when it was overdue counts as a failure.
func (e *Endpoint) Observe(o Outcome, took, now time.Duration) {
	b := e.balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	if saved := 1 - float64(took)/b.latency; (o == Answer || o == Denial) && saved > 0 {
		e.shadows, e.shadowsAt = e.shadowsLeft(now)+saved, now
	}
	if o == Denial || o == Unknown && took < patience(e.peak) {
		e.sent = max(e.sent-1, 0)
		e.slowedTo(took, gain)
		return
	}
	weight := gain
	if e.onTrial {
		weight, e.onTrial = 1, false
	}
	switch o {
	case Success:
		took = max(took, 1)
		e.latency, b.latency = average(e.latency, took, weight), average(b.latency, took, gain)
		e.peak = max(took, e.peak-e.peak/peakMemory)
		e.answered(weight)
	case Answer:
		e.answered(weight)
	default:
		e.slowedTo(took, weight)
		e.fail(weight)
	}
}

func average(old float64, took time.Duration, weight float64) float64 {
	if old == 0 {
		return float64(took)
	}
	return old + weight*(float64(took)-old)
}

// slowedTo learns from a run whose success would have taken at least that long.
func (e *Endpoint) slowedTo(took time.Duration, weight float64) {
	if e.latency > 0 && float64(took) > e.latency {
		e.latency = average(e.latency, took, weight)
	}
}

func (e *Endpoint) answered(weight float64) {
	e.failures -= weight * e.failures
	e.failed, e.sent, e.wait, e.vouched = 0, 0, 0, false
}

func (e *Endpoint) fail(weight float64) {
	e.failures += weight * (1 - e.failures)
	if e.failed++; e.vouched {
		e.failed = strikes
	}
}

// Blame counts as a failure a run that was observed as a Denial.
func (e *Endpoint) Blame() {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.fail(gain)
}

// End counts a run as over.
func (e *Endpoint) End() {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.inFlight--
}

// Checked ends the health check that [Set.Probe] asked for. One that passed brings
// the endpoint back, but only until a call fails there.
func (e *Endpoint) Checked(passed bool) {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.checking = false
	if passed {
		e.failed, e.sent, e.failures, e.onTrial, e.vouched = 0, 0, 0, true, true
	}
}

// Doubted reports whether the endpoint's latest runs have failed or are overdue.
func (e *Endpoint) Doubted(now time.Duration) bool {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	return e.doubted(now)
}

// Avoided reports whether the wait that the endpoint asked for has yet to pass.
func (e *Endpoint) Avoided(now time.Duration) bool {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	return now < e.avoided
}

// Avoid makes other endpoints go first for d, even those of a worse rank.
func (e *Endpoint) Avoid(now, d time.Duration) {
	e.balancer.mu.Lock()
	defer e.balancer.mu.Unlock()
	e.avoided = max(e.avoided, now+min(d, maxAvoided))
}
