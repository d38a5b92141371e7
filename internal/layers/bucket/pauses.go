package bucket

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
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
	// Fleet, unless it is nil, shares the pauses with other processes.
	Fleet interface {
		Pause(quota uint64, d time.Duration)
		Pauses() map[uint64]time.Time
	}

	latest atomic.Int64 // the end of the last pause, so that mostly no lock is needed

	mu    sync.Mutex
	until *simplelru.LRU[uint64, time.Duration] // by the name's hash: a name may be a secret
	// cleared is what the fleet had at the last Clear.
	cleared map[uint64]time.Time
}

// keyOf is the same in every process.
func keyOf(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

func (p *Pauses) ofFleet() map[uint64]time.Time {
	if p.Fleet == nil {
		return nil
	}
	return p.Fleet.Pauses()
}

// Pause notes that the dependency wants no calls on the named quota for d.
func (p *Pauses) Pause(name string, now, d time.Duration) {
	key, d := keyOf(name), min(d, maxPause)
	if p.Fleet != nil {
		p.Fleet.Pause(key, d)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.until == nil {
		p.until, _ = simplelru.NewLRU[uint64, time.Duration](maxPaused, nil) // fails only for a size below 1
	}
	for range min(2, p.until.Len()) {
		if _, until, _ := p.until.GetOldest(); until <= now {
			p.until.RemoveOldest()
		}
	}
	until := now + d
	known, _ := p.until.Peek(key)
	p.until.Add(key, max(known, until))
	p.latest.Store(max(p.latest.Load(), int64(until)))
}

// Left returns how much longer the named quota is paused.
func (p *Pauses) Left(name string, now time.Duration) time.Duration {
	fleet := p.ofFleet()
	if int64(now) >= p.latest.Load() && len(fleet) == 0 {
		return 0
	}
	key := keyOf(name)
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.leftHere(key, now), p.leftInFleet(key, fleet))
}

func (p *Pauses) leftHere(key uint64, now time.Duration) time.Duration {
	if p.until == nil {
		return 0
	}
	until, _ := p.until.Peek(key)
	return max(until-now, 0)
}

func (p *Pauses) leftInFleet(key uint64, fleet map[uint64]time.Time) time.Duration {
	until, ok := fleet[key]
	if !ok || until.Equal(p.cleared[key]) {
		return 0
	}
	return max(time.Until(until), 0)
}

// Count returns how many quotas are paused.
func (p *Pauses) Count(now time.Duration) (n int) {
	fleet := p.ofFleet()
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range fleet {
		if p.leftInFleet(key, fleet) > 0 && p.leftHere(key, now) == 0 {
			n++
		}
	}
	if int64(now) >= p.latest.Load() {
		return n
	}
	for _, until := range p.until.Values() {
		if until > now {
			n++
		}
	}
	return n
}

// Clear makes this process forget every pause.
func (p *Pauses) Clear() {
	fleet := p.ofFleet()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleared = fleet
	if p.until != nil {
		p.until.Purge()
	}
}

// Wait waits until the named quota is no longer paused, and a little more, so
// that those who wait do not all go at once. It waits for at most half of the
// time that is left, and refuses a longer pause at once with a [*LimitedError].
func (p *Pauses) Wait(ctx context.Context, c *clock.Clock, name string, left time.Duration) error {
	now := c.Now()
	giveUp := clock.Add(now, Patience(ctx, left))
	for ; ; now = c.Now() {
		pause := p.Left(name, now)
		if pause == 0 {
			return nil
		}
		if pause > giveUp-now {
			return fmt.Errorf("the quota is spent: %w", Limited(pause))
		}
		ended := clock.Sleep(ctx, clock.Spread(pause, giveUp-now))
		if ended != nil {
			return errs.Ended(ctx)
		}
	}
}
