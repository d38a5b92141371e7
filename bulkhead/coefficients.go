package bulkhead

// These are all the coefficients of the learned limit. Times are in seconds. A
// budget is the time that a caller allows.
const (
	// What is learned all the time.

	tick         = 0.02  // between two steps while all is well; an overload overshoots by this much
	tickShare    = 0.02  // the most of a budget that a tick may be
	few          = 8     // calls that say nothing of a queue, and fill none
	leastCalls   = 4     // the fewest answers that say what calls take now
	noiseRoom    = 4.0   // times more calls that it takes to see something, by the square of their spread
	instant      = 1e-6  // the least time that is told apart, which keeps rates finite
	memoryCalls  = 32    // the fewest answers that an average spans, for an error of a sixth
	speedSpan    = 0.1   // of the budget, in which the speed must follow a change
	usualSpan    = 10    // latencies over which the usual one is averaged, so that a growing queue outruns it
	leastSpan    = 2.0   // the least time for that
	clearly      = 1.25  // a ratio of two times that noise does not explain
	surely       = 1.5   // one that the error of a prediction does not explain either
	creep        = 1.05  // times the usual latency that a delayed answer counts for, so that a queue is slow to become usual
	delayShare   = 0.125 // of the time that a usual call has to spare: a delay that counts, however slow that call is
	endless      = 86400 // a budget that is as good as none
	manyGaveUp   = 20    // callers, beyond those who were answered, who show what patience is
	patienceLife = 300.0 // after which that must be shown again

	// Holding.

	margin      = 0.8 // of a caller's time that the dependency's queue may take; the rest is for error
	squeeze     = 0.5 // the same once the backlog is hopeless, which makes a queue clearly quicker
	sampleEvery = 0.1 // of the budget, between two callers who are sent without waiting
	crowd       = 400 // calls that any dependency survives getting at once when it wakes
	shortSilent = 0.1 // of the budget: the silence after which no more than a crowd is sent
	longSilent  = 0.5 // of the budget: the silence after which every caller waits
	probeEvery  = 1.0 // the longest time between two calls into a silence

	// Proof.

	late       = 0.75 // of the budget: a call that took this long nearly failed
	settleFor  = 2.0  // budgets after a silence in which latency may be its echo: one for the calls that were held, one for the next
	proofShare = 0.08 // of the budget, for which calls must go on being late
	leastProof = 0.4  // longer than a pause of the garbage collector or of a CPU quota
	mostProof  = 5.0  // enough under any budget
	refuteFor  = 0.2  // of the budget, for which a short queue must be no quicker: other processes may be slower to hold

	// Shedding.

	headroom    = 1.4  // times the base latency: a short queue keeps every worker busy
	spareCalls  = 0.8  // more in that queue, which matters when there are few workers
	tailRoom    = 4.0  // more for calls that vary, by the square of their spread over the root of the workers
	leastQueue  = 4e-4 // a shorter queue is lost in the noise of the scheduler
	mostTarget  = 0.5  // of the budget; the rest is left to the slowest calls
	mostBase    = 0.25 // of the budget: a higher usual latency may have had a queue in it all along
	fairShare   = 0.5  // added to the limit, so that processes converge on equal shares
	tailCalls   = 100  // more answers in the limit's averages, by the square of their spread
	outlier     = 8.0  // times the usual: the most that one answer counts for
	timedOutFor = 2.0  // times the target that a timeout counts for, so that timeouts halve the limit
	hungAfter   = 3.0  // times the target, after which a call that others have passed hangs
	lowShare    = 0.75 // of the limit, which Low priority may use while others need it
	lullLevel   = 0.75 // of the flow: chance does not keep an overload below this for long
	lullRoom    = 2.0  // times the longest recent lull, since the next may be longer

	// Dips.

	dipLevel  = 0.65 // of the workers: low enough to leave no queue
	dipTail   = 32   // calls that the old base latency counts for against those of a dip, by the square of their spread
	clockSkew = 0.04 // by which the clocks of a fleet may differ
	dipEvery  = 64   // base latencies between two dips, which then cost about 1% of the capacity
	leastDip  = 4.0  // the same for a quick dependency, whose dips last as long as the skew asks
	doubtSoon = 8    // times sooner while the base latency is in doubt
	alike     = 1.15 // the ratio within which two latencies show no queue

	// Reviews and trials.

	leastReview = 1.0  // between two reviews
	reviewSpan  = 4.0  // the same, in targets
	reviewCalls = 64   // the same, in answers, unless they take a budget: fewer may lack refusals by chance
	longestIdle = 60.0 // with no caller, after which no proof holds
	needless    = 0.05 // the share of refusals that chance explains
	trialDrop   = 0.25 // of the excess of callers: less than this is left if they are a loop
	trialSigmas = 6.0  // standard deviations of the arrivals that the excess must amount to
	leastTrial  = 0.2  // longer than the gaps in ordinary traffic
	trialEvery  = 20   // refusals until the next trial, for each that the last one put off
)
