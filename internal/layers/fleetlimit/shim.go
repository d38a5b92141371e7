// Package fleetlimit is a temporary shim for package ratelimit.
package fleetlimit

import (
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/ratelimit"
)

type (
	Limiter = ratelimit.FleetLimiter
	Change  = ratelimit.FleetChange
)

func New(store ratelimit.Store, group string, _ *clock.Clock, onChange func(Change)) *Limiter {
	return ratelimit.NewFleetLimiter(store, group, onChange)
}
