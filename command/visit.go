package command

import (
	"cmp"
	"context"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/balance"
	"github.com/resilient/resilient/internal/request"
)

// This file tells the balancer what runs and health checks show.

// healthCheckLimit is the time limit of Endpoint.HealthCheck.
const healthCheckLimit = 5 * time.Second

// visit is the part of a lease that concerns its endpoint. The lease's methods in
// this file are called only if it has one.
type visit struct {
	endpoint *balance.Endpoint
	index    uint8 // in the Spec
	probe    bool  // the run tests an endpoint in doubt, and its call can go on to another
	answered bool  // the run is a stream that has had its first data

	began, excused time.Duration // the times of beginVisit and excuseVisit
}

func (l *lease) beginVisit() {
	l.began = l.now
	l.endpoint.Begin(l.now)
	if l.request != nil && l.request.Traits().Has(request.Lasting) {
		l.excuseVisit()
	}
}

// excuseVisit says that the run may rightly stay silent, as an open stream may.
func (l *lease) excuseVisit() {
	l.excused = l.now
	l.endpoint.Observe(balance.Unknown, 0, l.now)
}

func (l *lease) endVisit() { l.endpoint.End() }

func (l *lease) observeFirstData(took time.Duration) {
	l.answered = true
	l.endpoint.Observe(balance.Success, took, l.now)
}

func (l *lease) observeEndpoint(s *status) {
	if l.probe && s.health == circuit.TimedOut {
		s.health = circuit.Failure // it was not timeout.limit that ended it
	}
	outcome, took := balance.Unknown, s.took
	switch {
	case s.health.Failed(), l.cut && s.verdict == timedOut: // suspicion may reroute
		outcome = balance.Failure
	case l.answered, l.stage == open && s.verdict != succeeded: // it has been observed, or excused
		return
	case l.stage == open: // it ended with no data, and how long it was quiet is no latency
		outcome, took = balance.Success, l.excused-l.began
	case s.verdict == succeeded:
		outcome = balance.Success
	case s.health == circuit.Success:
		outcome = balance.Answer
	case s.verdict == answered:
		outcome = balance.Denial
	}
	l.endpoint.Observe(outcome, took, l.now)
}

// avoidEndpoint makes others go first after a throttled run, which asked for that wait or for none.
func (l *lease) avoidEndpoint(wait time.Duration) { l.endpoint.Avoid(l.now, cmp.Or(wait, time.Second)) }

// checkHealth runs an endpoint's health check, which is also the probe of a circuit
// there that is not closed. It leaves the place.
func (c *Command[In, Out]) checkHealth(at place) {
	defer at.part.Leave()
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), endpointKey{}, at.endpoint.Name), healthCheckLimit)
	defer cancel()
	var ticket circuit.Ticket
	if !at.part.Circuit.Healthy() {
		ticket, _ = at.part.Circuit.Allow()
	}
	began, outcome := time.Now(), circuit.Failure
	c.entry.reg.guard.Run("the health check of endpoint "+at.endpoint.Name, func() {
		if c.spec.Endpoints[at.index].HealthCheck(ctx) == nil {
			outcome = circuit.Success
		}
	}, func(*PanicError) {
		at.endpoint.Checked(outcome == circuit.Success)
		ticket.Done(outcome, time.Since(began))
	})
}
