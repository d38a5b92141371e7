package circuit

import "time"

// What opens a circuit whose failure rate is learned.
const (
	// shortestOutage outlasts a restart's refused connections and a batch of bad
	// rows, and costs a dependency that is down only a second's calls.
	shortestOutage = time.Second
	// usualGaps makes a silence unlikely to be chance: if successes come at
	// random, one gap in 20,000 is ten times the usual one.
	usualGaps = 10
	// longestGaps covers callers who come in bursts, whose usual gap says nothing
	// of the time between two bursts.
	longestGaps = 2
	// usualLatencies lets slow successes arrive before quick failures are judged.
	usualLatencies = 1.5
	// mostCallsPerSuccess bounds the run in calls: a dependency that usually fails
	// more than 98% of them is taken for one that fails 98%.
	mostCallsPerSuccess = 50
	// idleShare is the most that a time with no calls adds to a run, as a share of
	// the time that opens the circuit. A stray failure and a later blip are no outage.
	idleShare = 0.5
)

// How fast a circuit learns and forgets.
const (
	// gain is the weight of one success in the usual gap and the usual run. It is
	// large, so that a partial outage is told from a total one within a few successes.
	gain = 1.0 / 8
	// firstGap is the usual gap until successes show another. It is long, so that a
	// caller who has been seen once is waited for.
	firstGap = time.Second
	// halfLife is that of the longest gap, and of the usual failure rate.
	halfLife = time.Minute
	// forgetAfter is how long a circuit that sees no call keeps what it has learned.
	forgetAfter = 5 * time.Minute
	// collectEvery bounds how long successes are counted without the lock, so that
	// any gap that could open the circuit is measured by itself.
	collectEvery = shortestOutage
	// grain is how exactly the time of the latest success is kept. Healthy calls
	// within it need not write it.
	grain = time.Millisecond
)

// How a circuit probes while open_for is auto.
const (
	// waitShare of the outage so far is the wait for a probe, so that refusals
	// lengthen an outage by less than a tenth, even with the jitter.
	waitShare = 0.08
	// shortestWait makes a mistaken opening cheap.
	shortestWait = 25 * time.Millisecond
	// longestWait keeps refusals after any outage to 0.6 s on average.
	longestWait = 1150 * time.Millisecond
	// jitter spreads each wait, so that replicas do not probe in step.
	jitter = 0.1
	// roundGaps is the length of a round in usual gaps. Six rounds in seven then
	// have a call that would usually succeed, and each costs about three calls.
	roundGaps = 2
	// firstBlindRound is the first round for a dependency with no history. It is
	// short, so that the first rounds cost one that is down next to nothing.
	firstBlindRound = time.Millisecond
	// staleAfter is how long a probe must be due before the state says half-open.
	staleAfter = 4 * time.Second
)

// How a circuit refuses.
const (
	// timerLead is how early Refusal stops answering, in case its timer is late.
	timerLead = 100 * time.Millisecond
	// forcedHint is the wait that a forced circuit suggests while open_for is auto.
	forcedHint = 5 * time.Second
)

// How Throttle mode sheds.
const (
	// maxShed leaves enough calls to notice a recovery.
	maxShed = 0.95
	// priorityMemory is about how many callers the share of Low ones follows.
	priorityMemory = 32
	// A reading of what shedding does has at least readingSuccesses, which makes
	// it good to a tenth, and at most readingsInWindow are taken in a window.
	readingSuccesses, readingsInWindow = 100, 5
	// Shedding is useless if sending clearlyLess does not make the share of
	// successes clearlyBetter. Were the failures from load, it would grow by a third.
	clearlyLess, clearlyBetter = 0.75, 1.15
	// Useless shedding stops for restWindows, or until the share of successes is
	// muchWorse, which is then another incident.
	restWindows, muchWorse = 6, 0.5
)
