package circuit

import (
	"math"
	"time"
)

// history is what a circuit has learned of the dependency's successes, and the
// run of failures since the latest. The breaker's lock guards it.
//
// A run proves an outage when it is long in calls and in time. In calls, that is
// MinCalls times as many as a success usually takes. In time, it is a second, and
// far longer than anybody usually waits for the next success. Calls alone would
// not do: one busy caller with a bad request makes any number of failures between
// two successes of the others.
type history struct {
	known     bool          // a call has succeeded
	succeeded time.Duration // when one last did
	run       run

	gap      time.Duration // the usual time between two successes
	longest  time.Duration // the longest such time lately
	usualRun float64       // the usual failures between two successes

	calls, failures float64 // decaying totals, without the runs that opened the circuit

	// With no history, MinCalls failures are enough. But failures often come back
	// sooner than successes, so the first MinCalls calls must have ended, but for
	// one that may hang.
	firstSent, firstOut int
}

// run is the time that the failures in a row have taken. The machine counts them.
type run struct {
	lasted time.Duration
	latest time.Duration // when the latest ended
	broken bool          // that was a stream which failed after its first data
}

// latest returns when a call last ended.
func (h *history) latest() time.Duration { return max(h.succeeded, h.run.latest) }

// neededCalls returns how many failures in a row it takes to open the circuit.
func (h *history) neededCalls(r *rules) int {
	return int(min(math.Round(float64(r.MinCalls)*min(1+h.usualRun, mostCallsPerSuccess)), math.MaxInt32))
}

// neededTime returns how long they must go on, given the time of a usual success.
func (h *history) neededTime(latency time.Duration) time.Duration {
	slow := time.Duration(usualLatencies * float64(min(latency, forgetAfter)))
	return min(max(shortestOutage, usualGaps*h.gap, longestGaps*h.longest, slow), forgetAfter)
}

// proves reports whether the run, of that many failures, is an outage.
func (h *history) proves(r *rules, failures int, needed time.Duration) bool {
	return failures >= h.neededCalls(r) && (h.run.lasted >= needed || !h.known && h.firstOut <= 1)
}

// admit reports whether a call is among the first to a dependency with no history.
func (h *history) admit(r *rules) bool {
	if h.known || h.firstSent >= r.MinCalls {
		return false
	}
	h.firstSent++
	h.firstOut++
	return true
}

// fail adds to the run a call that ended at now. needed is neededTime.
func (h *history) fail(first, broken bool, took, now, needed time.Duration) {
	covered := took
	if !first {
		covered = max(took, time.Duration(idleShare*float64(needed)))
	}
	h.run.lasted += max(min(covered, now-h.latest()), 0)
	h.run.latest, h.run.broken = max(h.run.latest, now), broken
}

// breaking reports whether streams keep failing after their first data, which
// then shows only how often they come.
func (h *history) breaking(now time.Duration) bool {
	return h.run.broken && now-h.run.latest < shortestOutage
}

// succeed learns from n successes, the last of them at the given time, which
// follow that many failures. A gap or a run counts only as far as it could have
// gone without opening the circuit, so that one long pause hides no outage.
func (h *history) succeed(r *rules, n int64, at, needed time.Duration, failures int) {
	at = max(at, h.succeeded)
	weight := 1 - math.Pow(1-gain, float64(n))
	kept := math.Exp2(-float64(at-h.succeeded) / float64(halfLife))
	if h.known {
		gap := min((at-h.succeeded)/time.Duration(n), needed)
		h.learnGap(gap, weight)
		h.longest = max(time.Duration(kept*float64(h.longest)), gap)
	}
	h.usualRun += weight * (float64(min(failures, h.neededCalls(r)))/float64(n) - h.usualRun)
	h.calls = kept*h.calls + float64(n) + float64(failures)
	h.failures = kept*h.failures + float64(failures)
	h.known, h.succeeded, h.run = true, at, run{}
}

func (h *history) learnGap(gap time.Duration, weight float64) {
	h.gap += time.Duration(weight * float64(max(gap, 0)-h.gap))
}

// resume goes on after an outage, whose length says nothing of the usual gap.
// The run that began it may have been chance, and counts as a usual one.
func (h *history) resume(r *rules, now time.Duration, byRun bool) {
	if byRun {
		h.usualRun += gain * (float64(h.neededCalls(r)) - h.usualRun)
	}
	h.known, h.succeeded, h.run = true, now, run{}
}

// usualRate returns the share of calls that have failed lately, outages apart.
func (h *history) usualRate() float64 {
	if h.calls == 0 {
		return 0
	}
	return h.failures / h.calls
}
