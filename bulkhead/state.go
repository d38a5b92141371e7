package bulkhead

// The learned limit is a state, with step, which moves it on by a sample, and decide,
// which reads it. Both depend on their arguments alone: they have no clock, lock,
// context or chance. Times are in seconds, and rates in calls a second.

// A stage is what the learned limit does to callers.
type stage uint8

const (
	watching stage = iota // nothing
	holding               // calls are about to be late, so callers may wait
	shedding              // calls are late, so callers beyond a limit are refused
)

// A cause is why the stage was last changed to or from shedding.
type cause uint8

const (
	noCause cause = iota
	tooSlow
	unanswered
	keepsUp
	callersWait
	unused
)

type state struct {
	stage stage
	cause cause
	last  gauges // at the latest step

	dependency dependency
	callers    callers
	*trouble   // nil while watching, which keeps a healthy partition small
}

// trouble is what is kept only while calls are late, or about to be.
type trouble struct {
	lulls   lulls
	proof   proof   // while holding
	control control // while shedding
}

// gauges are the bulkhead's counters at one moment.
type gauges struct {
	now              float64
	running, waiting float64
	full             bool  // the ceiling has been reached
	taken            int64 // the number of the newest call that was sent
}

// A sample is what has happened since the latest step. While watching, most
// successes are only added up. Otherwise each event is a step.
type sample struct {
	gauges
	wall     float64 // the time on the wall clock, while shedding
	answers  float64 // successes, and failures that took as long
	sum      float64 // of their latencies
	newest   mark    // among them, the last to be sent
	progress bool    // a call has shown that it is under way
	event    event   // what prompted the step
}

// A mark is a call that has been answered.
type mark struct {
	number int64
	took   float64
}

// An event is about one call.
type event struct {
	kind   kind
	mark           // zero unless the call was sent
	limit  float64 // the learned limit under which it was sent; 0 if none
	spent  float64 // since its caller came
	budget float64 // its caller's; 0 if unknown
	low    bool    // it has Low priority
}

type kind uint8

const (
	looked kind = iota // nothing has happened but time
	arrived
	refused
	answered
	failed // more quickly than a queue would allow
	timedOut
	gaveUp
)

// ended reports whether the event is the end of a call that was sent.
func (e event) ended() bool { return e.kind >= answered && e.number > 0 }

// step moves the state on by a sample.
func (s *state) step(x sample) {
	x.now = max(x.now, s.last.now)
	s.callers.learn(&x, s.dependency.usual.value())
	s.dependency.learn(&x, s.last, s.callers.budget(), s.stage)
	switch s.stage {
	case watching:
		if s.suspect(x.gauges) {
			s.stage, s.trouble = holding, &trouble{proof: proof{from: x.now}, lulls: lulls{cameAt: x.now}}
		}
	case holding:
		s.hold(&x)
	case shedding:
		s.shed(&x)
	}
	if s.stage == watching {
		s.trouble = nil
	}
	s.last = x.gauges
}

// An average forgets its past by degrees. It is one sum over another.
type average struct{ sum, weight float64 }

func (a *average) add(sum, weight, keep float64) {
	a.sum, a.weight = keep*a.sum+sum, keep*a.weight+weight
}

// value returns 0 until something has been added.
func (a *average) value() float64 {
	if a.weight == 0 {
		return 0
	}
	return a.sum / a.weight
}
