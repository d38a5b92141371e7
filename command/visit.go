package command

import (
	"cmp"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/layers/balance"
)

// visit is the part of a lease that concerns its endpoint. The methods in this
// file are called only if it has one.
type visit struct {
	endpoint *balance.Endpoint
	index    uint8 // in the Spec
}

func (l *lease) beginVisit() { l.endpoint.Begin(l.now) }

func (l *lease) endVisit() { l.endpoint.End() }

func (l *lease) observeFirstData(took time.Duration) { l.endpoint.Observe(balance.Success, took) }

func (l *lease) observeEndpoint(s *status) {
	switch {
	case s.health.Failed():
		l.endpoint.Observe(balance.Failure, s.took)
	case l.stage == open: // it was observed at its first data
	case s.health == circuit.Success:
		l.endpoint.Observe(balance.Success, s.took)
	default:
		l.endpoint.Observe(balance.Unknown, s.took)
	}
}

// avoidEndpoint makes others go first after a throttled run, which asked for that wait or for none.
func (l *lease) avoidEndpoint(wait time.Duration) { l.endpoint.Avoid(l.now, cmp.Or(wait, time.Second)) }
