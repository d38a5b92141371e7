package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/route"
	"github.com/resilient/resilient/timeout"
)

// A lease is one run's admission to a partition: its deadline, and what the gates
// have granted so far. Its holder gives all of that back with finish or release;
// a second call does nothing. A lease is never copied, but moved with moveTo.
type lease struct {
	_ noCopy
	holdings
}

type holdings struct {
	origin
	stage stage
	owed  bool        // its run takes the place of one that was cut
	gate  events.Kind // the event of a refusal by the gate that was asked last

	visit   // the zero value unless the command has endpoints
	part    *partition.Partition
	quota   string
	request request.Request // nil unless a client adapter makes the call
	route   *route.History  // nil unless something goes by it

	now time.Duration // the latest reading of the registry's clock
	allowance

	pass   *ratelimit.Pass // nil unless a quota has been throttled lately
	ticket circuit.Ticket
	turn   ratelimit.Turn
	permit bulkhead.Permit
	fault  *chaos.Fault
	stream *stream.Stream // of the run, if the command streams
}

// allowance is the time that a run has.
type allowance struct {
	limit    time.Duration // clock.Never if none
	deadline time.Duration
	until    time.Duration // when timeout.total ends
	learned  bool          // history chose the limit
	cut      bool          // and ended a write before its deadline
}

// stage is how far a lease has come.
type stage uint8

const (
	vacant  stage = iota // it holds nothing
	asking               // its run has not started
	running              // it has, and may have ended
	open                 // its run has become a stream
)

// noCopy makes go vet report a copy.
type noCopy struct{}

func (*noCopy) Lock()   {}
func (*noCopy) Unlock() {}

// moveTo hands all that l holds to a vacant lease.
func (l *lease) moveTo(heir *lease) {
	heir.holdings, l.stage = l.holdings, vacant
}

// place is where a run can go.
type place struct {
	part             *partition.Partition // which the caller has entered
	partition, quota string
	visit
}

func (c *call[In, Out]) directTo(t *try) place {
	return place{part: t.home, partition: c.partition, quota: c.quota}
}

// beginLease starts the time of a run that is about to ask the gates. l is vacant.
func (c *call[In, Out]) beginLease(l *lease, t *try, at place) {
	l.part, l.partition, l.quota, l.visit = at.part, at.partition, at.quota, at.visit
	c.beginPlaced(l, t)
}

// beginPlaced is beginLease for a lease that has been given its place.
func (c *call[In, Out]) beginPlaced(l *lease, t *try) {
	l.part.Retain()
	l.stage, l.entry, l.number, l.request = asking, c.cmd.entry, t.number, c.request
	l.limit, _ = c.settings.Timeout.LimitFor(c.ctx, timeout.Attempt{}) // history may yet shorten it
	l.until, l.owed = t.until, t.owed
	l.startTime()
}

// startTime lets the time limit run from now.
func (l *lease) startTime() {
	l.readClock()
	l.deadline = min(clock.Add(l.now, l.limit), l.until)
}

func (l *lease) readClock() { l.now = l.entry.reg.clock.Now() }

// send notes that Run is about to start.
func (l *lease) send() {
	l.stage = running
	if l.endpoint != nil {
		l.beginVisit()
	}
}

// report tells the limit how the run's attempt ended, at l.now.
func (l *lease) report(ctx context.Context, end attempt.End, s *status) {
	var outcome bulkhead.Outcome
	switch {
	case end == attempt.Returned && s.health == circuit.Success:
		outcome = bulkhead.Succeeded
	case end == attempt.Returned:
		outcome = bulkhead.Failed
	case end == attempt.Lost || l.cut:
		return
	case end == attempt.Expired || errors.Is(errs.Reason(ctx), context.DeadlineExceeded):
		outcome = bulkhead.TimedOut
	default:
		outcome = bulkhead.Canceled
	}
	if l.stream != nil {
		l.permit = l.permit.Renewed(l.stream.Sent())
	}
	l.permit.Report(ctx, outcome, l.now)
}

// leaveBehind moves the permit to a goroutine that goes on after its attempt, and
// returns what to call once that has ended.
func (l *lease) leaveBehind() (ended func()) {
	permit, part, e := l.takePermit(), l.part, l.entry
	part.Retain()
	e.abandoned.Add(1)
	return func() {
		permit.Release()
		part.Leave()
		e.abandoned.Add(-1)
	}
}

func (l *lease) takePermit() (p bulkhead.Permit) {
	p, l.permit = l.permit, bulkhead.Permit{}
	return p
}

// releasePermit gives the permit back, or leaves it with a stream's source that still runs.
func (l *lease) releasePermit() {
	if l.stage == open && l.permit.Held() && l.stream.Source().Running() {
		l.stream.Source().After(l.leaveBehind())
	}
	l.takePermit().Release()
}

// open makes the lease that of an open stream.
func (l *lease) open() {
	l.stage, l.permit = open, l.permit.OpenStream()
	l.entry.streams.Add(1)
	if l.endpoint != nil {
		l.excuseVisit()
	}
}

// firstData takes the time that the stream's first data took.
func (l *lease) firstData(took, now time.Duration) {
	l.ticket = l.ticket.FirstData(took, now)
	if l.endpoint != nil {
		l.observeFirstData(took)
	}
}

// finish ends the lease with its attempt's outcome. The permit goes back first,
// since an observer may need it, and the circuit hears last, so that its opening
// is told after the failure that caused it.
func (l *lease) finish(ctx context.Context, s *status) {
	if l.stage == vacant {
		return
	}
	l.releasePermit()
	if l.endpoint != nil && l.stage != asking {
		l.observeEndpoint(s)
	}
	if s.verdict != succeeded {
		l.rememberThrottle(s)
		l.tellFailure(ctx, s)
	}
	l.settle(s.health, s.took)
}

// release ends the lease with no outcome.
func (l *lease) release() {
	if l.stage != vacant {
		l.releasePermit()
		l.settle(circuit.Ignored, 0)
	}
}

func (l *lease) settle(health circuit.Outcome, took time.Duration) {
	stage := l.stage
	l.stage = vacant
	switch {
	case stage == asking:
		l.entry.group.buckets.Refund(l.turn)
	case l.endpoint != nil:
		l.endVisit()
	}
	if stage == open {
		l.entry.streams.Add(-1)
	}
	if l.partition != "" {
		defer l.part.Leave()
	}
	l.ticket.DoneAt(health, took, l.now)
}

// rememberThrottle makes later calls heed a throttled run. A wait that it was asked
// for pauses its quota, if it names one. Otherwise it teaches the pace.
func (l *lease) rememberThrottle(s *status) {
	if s.verdict != throttled || l.stage == asking {
		return
	}
	wait, asked := retrypolicy.AskedWait(s.err)
	quotas := &l.entry.group.quotas
	if l.quota != "" && asked {
		quotas.Pause(l.quota, wait)
		return
	}
	if name := l.paceName(); name != "" {
		quotas.Throttled(name, *cmp.Or(l.pass, new(ratelimit.Pass)))
	}
	if l.quota == "" && l.endpoint != nil {
		l.avoidEndpoint(wait)
	}
}

func (l *lease) paceName() string {
	if l.endpoint == nil {
		return paceName("", l.quota, l.request)
	}
	return paceName(l.endpoint.Name, l.quota, l.request)
}

// paceName returns whose pace a run keeps at an endpoint, or "" for nobody's. quota
// is the run's, and has the endpoint's name in it already.
func paceName(endpoint, quota string, r request.Request) string {
	if quota != "" || r == nil {
		return quota
	}
	return "\x00" + endpoint + "/" + r.Pace()
}

func (l *lease) tellFailure(ctx context.Context, s *status) {
	switch {
	case s.verdict == rejected || s.verdict == throttled && s.reach == notRun:
		l.tell(ctx, l.gate, 0, s.err)
	case s.verdict == throttled:
		l.tell(ctx, events.Throttled, s.took, s.err)
	case s.verdict == timedOut:
		l.tell(ctx, events.TimedOut, s.took, s.err)
		fallthrough
	case s.verdict == failed || s.health.Failed():
		l.tell(ctx, events.AttemptFailed, s.took, s.err)
	}
}

// cutByTotal reports whether the deadline is that of timeout.total.
func (l *lease) cutByTotal() bool { return l.deadline == l.until && !l.cut }

// timeout returns the error for passing the deadline, after which Run returned own.
func (l *lease) timeout(s *snapshot, own error) error {
	exceeded := &timeout.ExceededError{Limit: l.limit, Learned: l.learned}
	if l.cutByTotal() {
		exceeded = &timeout.ExceededError{Limit: s.total, Total: true}
	}
	return l.named(errs.After(exceeded, own))
}
