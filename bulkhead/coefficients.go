package bulkhead

// These are all the coefficients of the learned limit. Times are in seconds. A
// budget is the time that a caller allows.
const (
	// Watching.

	tick         = 0.02  // between steps while all is well; overload overshoots by this much
	tickShare    = 0.02  // the most of a budget that a tick may be
	few          = 8     // calls that say nothing of a queue, and fill none
	memoryCalls  = 16    // the fewest answers that an average spans, for an error of a quarter
	speedSpan    = 0.1   // of the budget: the speed must follow a change before the budget is spent
	usualSpan    = 10    // latencies over which the usual one is averaged, so that a growing queue outruns it
	leastSpan    = 2.0   // the least time for that
	delayed      = 1.25  // times the usual latency: the newest answer has met a queue
	creep        = 1.05  // the most that such answers count for, so that a queue is slow to become usual
	budgetStep   = 1.25  // the most that one caller moves the budget, which makes it a median
	endless      = 86400 // a budget that is as good as none
	manyGaveUp   = 20    // callers, beyond those who were answered, who show what patience is
	patienceLife = 300.0 // after which that must be shown again

	// Holding.

	margin      = 0.8 // of a caller's time that the dependency's queue may take; the rest is for error
	crowd       = 400 // calls that any dependency survives getting at once when it wakes
	shortSilent = 0.1 // of the budget: the silence after which no more than a crowd is sent
	longSilent  = 0.5 // of the budget: the silence after which any caller waits
	overdue     = 1.5 // times the latest latency: anything shorter is no silence
	probeEvery  = 1.0 // the longest time between two calls into a silence

	// Proof.

	late       = 0.75 // of the budget: a call that took this long nearly failed
	proofShare = 0.08 // of the budget, for which callers must go on being late
	leastProof = 0.4  // longer than a pause of the garbage collector or of a CPU quota
	mostProof  = 5.0  // enough under any budget
	farFewer   = 0.6  // of the most calls that were ahead: behind a queue, that is quicker beyond doubt
	witnessFor = 0.3  // of the budget, for which fewer calls ahead must be no quicker
	growth     = 1.05 // of the backlog; one that does not grow is of workers, whom waiting slows

	// Shedding.

	fewRoom     = 0.8  // calls more, which matter to a few workers
	headroom    = 1.4  // times the base latency: a queue of half a call keeps each worker busy
	tailRoom    = 4.0  // more for calls that vary, by the square of their spread over the root of the workers
	leastQueue  = 4e-4 // a shorter queue is lost in the noise of the scheduler
	mostQueue   = 0.5  // of the budget, which the target leaves to the slowest calls
	mostBase    = 0.25 // of the budget: a higher usual latency may have had a queue in it all along
	fairShare   = 0.5  // added to the limit, so that processes converge on equal shares
	tailCalls   = 100  // more answers in the limit's averages, by the square of their spread
	outlier     = 8.0  // times the target: the most that one answer counts for
	timedOutFor = 2.0  // times the target: what a timeout counts for, so that timeouts halve the limit
	overUse     = 1.25 // times the calls that run: a higher limit has not been tried
	hungAfter   = 3.0  // times the target, after which a call that others have passed hangs
	patient     = 1.25 // times the budget that was proved too short: such a caller still waits

	// Checks of the base latency.

	dipLevel   = 0.65 // of the workers: low enough to leave no queue
	checkCalls = 4    // the fewest calls that a check times
	checkTail  = 16   // more of them, by the square of their spread
	clockSkew  = 0.04 // by which the clocks of a fleet may differ
	checkEvery = 64   // base latencies between checks, which then cost about 1% of the capacity
	leastCheck = 4.0  // the same for a quick dependency, whose checks last as long as the skew asks
	doubtSoon  = 8    // times sooner while the base latency is in doubt
	alike      = 1.15 // a ratio of two latencies that shows no queue
	changed    = 1.4  // a ratio of two latencies, or of two loads, that is no accident

	// Reviews.

	leastReview = 1.0  // between two reviews
	reviewSpan  = 4.0  // the same, in targets and in lulls
	longestIdle = 60.0 // with no caller, after which no proof holds
	needless    = 0.05 // the share of refusals that chance explains
	lullLevel   = 0.75 // of the flow: chance does not keep an overload below this for long
	lullRoom    = 2.0  // times the longest recent lull, since the next may be longer
	trialSpan   = 3.0  // base latencies in a trial: all workers are back after one
	leastTrial  = 0.2  // the same for a quick dependency, so that there are calls to count
	sure        = 3.0  // standard deviations, which chance does not explain
)
