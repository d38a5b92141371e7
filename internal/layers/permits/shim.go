// Package permits is a temporary name for package bulkhead.
package permits

import (
	"context"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/internal/clock"
)

const Ceiling = bulkhead.Ceiling

type (
	Settings = bulkhead.Settings
	Options  = bulkhead.Options
	Change   = bulkhead.Change
	Bulkhead struct {
		*bulkhead.Bulkhead
		epoch time.Time
	}
	Sample struct {
		Took, Now, Deadline time.Duration
		TimedOut            bool
	}
)

func New(s Settings, o Options) *Bulkhead {
	b, _ := bulkhead.NewWith(s, o)
	return &Bulkhead{b, o.Epoch}
}

func (b *Bulkhead) AcquireWithin(ctx context.Context, left time.Duration) error {
	now := time.Since(b.epoch)
	_, err := b.Admit(ctx, now, clock.Add(now, max(left, 0)))
	return err
}

func (b *Bulkhead) Observe(_ context.Context, s Sample) { b.Bulkhead.Observe(s.Took, s.TimedOut) }
