package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
)

// WithRateLimitStore makes each group's rate limit, and the waits remembered for
// its quotas, hold for all the processes that use the store. A group with
// ratelimit.per_process keeps its limit to itself. While the store is down or
// slow, each process keeps to its recent share and raises FleetLimitLost.
func WithRateLimitStore(store ratelimit.Store) Option {
	return func(r *Registry) { r.limitStore = store }
}

// configureFleet is first called before the group has any command.
func (g *group) configureFleet(s *config.Settings) {
	if g.reg.limitStore == nil {
		return
	}
	if g.fleet == nil {
		g.fleet = ratelimit.NewFleetLimiter(g.reg.limitStore, g.name, g.fleetChanged)
		g.quotas.Fleet = g.fleet
	}
	_ = g.fleet.Configure(s.RateLimit) // they are valid
}

func (g *group) fleetChanged(c ratelimit.FleetChange) {
	kind := events.FleetLimitRestored
	if c.FellBack {
		kind = events.FleetLimitLost
	}
	g.tell(kind, c.Partition, c.Reason)
}

func (g *group) usesFleet(s *snapshot) bool {
	return g.fleet != nil && s.RateLimit.Enabled && !s.RateLimit.PerProcess
}

// takeTurn takes tokens from the partition's bucket. Those of a fleet's bucket
// cannot be given back, because other processes have been timed by them.
func (g *group) takeTurn(ctx context.Context, s *snapshot, partition string, cost int, left time.Duration) (ratelimit.Turn, error) {
	if g.usesFleet(s) {
		return ratelimit.Turn{}, g.fleet.Take(ctx, partition, cost, left)
	}
	return g.buckets.Take(ctx, partition, cost, left)
}
