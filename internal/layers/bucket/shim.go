// Package bucket is a temporary shim for package ratelimit.
package bucket

import (
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/ratelimit"
)

type (
	Settings     = ratelimit.Settings
	Buckets      = ratelimit.Limiter
	Turn         = ratelimit.Turn
	LimitedError = ratelimit.LimitedError
)

var (
	ErrLimited = ratelimit.ErrLimited
	Limited    = ratelimit.Limited
	TooCostly  = ratelimit.TooCostly
	TimeFor    = ratelimit.TimeFor
	Patience   = ratelimit.Patience
)

func New(_ *clock.Clock, s Settings) *Buckets {
	l := new(Buckets)
	_ = l.Configure(s)
	return l
}
