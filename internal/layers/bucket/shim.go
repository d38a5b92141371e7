// Package bucket is a temporary shim for package ratelimit.
package bucket

import (
	"context"
	"time"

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

type Pauses struct{ ratelimit.Quotas }

func (p *Pauses) Pause(name string, _, d time.Duration)           { p.Quotas.Pause(name, d) }
func (p *Pauses) Left(name string, _ time.Duration) time.Duration { return p.Quotas.Left(name) }
func (p *Pauses) Count(time.Duration) int                         { return p.Stats().Paused }
func (p *Pauses) Wait(ctx context.Context, _ *clock.Clock, name string, left time.Duration) error {
	_, err := p.Quotas.Wait(ctx, name, left)
	return err
}
