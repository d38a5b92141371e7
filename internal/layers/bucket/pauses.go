package bucket

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

const (
	// maxPause is how long a pause is believed. Then a call is sent, to ask again.
	maxPause = 5 * time.Minute
	// maxPaused bounds the quotas that are remembered. To forget one costs one call.
	maxPaused = 10_000
)

// Pauses remembers which quotas are spent, and until when. It is safe for
// concurrent use, and its zero value has none. Times are readings of one clock.
type Pauses struct {
	latest atomic.Int64 // the end of the last pause, so that mostly no lock is needed

	mu    sync.Mutex
	until *simplelru.LRU[uint64, time.Duration] // by the name's hash: a name may be a secret
	seed  maphash.Seed
}

// Pause notes that the dependency wants no calls on the named quota for d.
func (p *Pauses) Pause(name string, now, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.until == nil {
		p.until, _ = simplelru.NewLRU[uint64, time.Duration](maxPaused, nil) // fails only for a size below 1
		p.seed = maphash.MakeSeed()
	}
	for range min(2, p.until.Len()) {
		if _, until, _ := p.until.GetOldest(); until <= now {
			p.until.RemoveOldest()
		}
	}
	key, until := maphash.String(p.seed, name), now+min(d, maxPause)
	known, _ := p.until.Peek(key)
	p.until.Add(key, max(known, until))
	p.latest.Store(max(p.latest.Load(), int64(until)))
}

// Left returns how much longer the named quota is paused.
func (p *Pauses) Left(name string, now time.Duration) time.Duration {
	if int64(now) >= p.latest.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	until, _ := p.until.Peek(maphash.String(p.seed, name))
	return max(until-now, 0)
}

// Count returns how many quotas are paused.
func (p *Pauses) Count(now time.Duration) (n int) {
	if int64(now) >= p.latest.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, until := range p.until.Values() {
		if until > now {
			n++
		}
	}
	return n
}

// Clear forgets every pause.
func (p *Pauses) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.until != nil {
		p.until.Purge()
	}
}

// Wait waits until the named quota is no longer paused, and a little more, so
// that those who wait do not all go at once. It waits for at most half of the
// time that is left, and refuses a longer pause at once with a [*LimitedError].
func (p *Pauses) Wait(ctx context.Context, c *clock.Clock, name string, left time.Duration) error {
	now := c.Now()
	giveUp := clock.Add(now, patienceOf(ctx, left))
	for ; ; now = c.Now() {
		pause := p.Left(name, now)
		if pause == 0 {
			return nil
		}
		if pause > giveUp-now {
			return fmt.Errorf("the quota is spent: %w", &LimitedError{wait: pause})
		}
		ended := clock.Sleep(ctx, clock.Spread(pause, giveUp-now))
		if ended != nil {
			return errs.Ended(ctx)
		}
	}
}
