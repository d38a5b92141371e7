package bulkhead

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// Do calls fn while holding a permit, which comes back even if fn panics. It waits
// and is refused as [Bulkhead.Acquire] is.
func Do[T any](ctx context.Context, b *Bulkhead, fn func(context.Context) (T, error)) (T, error) {
	p, err := b.acquire(ctx)
	if err != nil {
		var none T
		return none, err
	}
	defer p.Release()
	value, err := fn(ctx)
	p.Report(ctx, outcomeOf(ctx, err), b.now())
	return value, err
}

func outcomeOf(ctx context.Context, err error) Outcome {
	switch {
	case errs.Canceled(ctx):
		return Canceled
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded):
		return TimedOut
	case err != nil:
		return Failed
	}
	return Succeeded
}

// Acquire takes a permit, and waits for it as [Settings.MaxWait] says. The error is
// [ErrFull] or ctx's. A refusal takes [Bulkhead.RefusalTime], unless ctx ends first.
func (b *Bulkhead) Acquire(ctx context.Context) error {
	_, err := b.acquire(ctx)
	return err
}

func (b *Bulkhead) acquire(ctx context.Context) (Permit, error) {
	if ctx.Err() != nil {
		return Permit{}, errs.Ended(ctx)
	}
	came := b.now()
	p, err := b.Admit(ctx, came, NoDeadline)
	if errors.Is(err, ErrFull) {
		_ = clock.Sleep(ctx, came+b.RefusalTime()-b.now()) // it is a refusal either way
	}
	return p, err
}

// TryAcquire takes a permit if one is free, and nobody is waiting for it.
func (b *Bulkhead) TryAcquire() bool {
	_, ok := b.TryAdmit(b.now(), NoDeadline)
	return ok
}

// Release gives back a permit of Acquire or TryAcquire. Call it once for each.
func (b *Bulkhead) Release() {
	if b.count.sub(oneRunning).running() == fieldMax {
		b.count.add(oneRunning)
		panic("bulkhead: Release without a permit")
	}
	b.wake()
}

// Observe tells the bulkhead that a call succeeded after took, or timed out. Call
// it with each [Bulkhead.Release], so that the limit can be learned, and leave out
// other failures. It must guess which call is meant, so [Do] and [Permit] learn better.
func (b *Bulkhead) Observe(took time.Duration, timedOut bool) {
	now, n, outcome := b.now(), b.count.load(), Succeeded
	if timedOut {
		outcome = TimedOut
	}
	oldest := n.taken() - number(n.running())
	p := Permit{b, now - took, now - took, terms{number: oldest}}
	if b.engaged.Load() {
		b.mu.Lock()
		p.terms.limit = b.learnedLimit()
		b.mu.Unlock()
	}
	p.Report(context.Background(), outcome, now)
}
