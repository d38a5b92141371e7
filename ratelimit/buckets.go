package ratelimit

import (
	"hash/maphash"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// timeToGain returns how long a bucket needs to gain so many tokens: 0 for none or fewer.
func timeToGain(tokens, rate float64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if tokens <= 0 {
		return 0
	}
	return time.Duration(min(tokens/rate*float64(time.Second), float64(century)))
}

// maxNamed bounds the buckets that are not full. Full ones need not be kept.
const maxNamed = 100_000

// bucket is full when zero.
type bucket struct {
	missing float64       // tokens short of full; above Burst while calls wait
	at      time.Duration // when missing was last brought up to date
	taken   int64         // tokens taken so far, which tells Refund who came later
}

func (b *bucket) refill(now time.Duration, rate float64) {
	b.missing = max(b.missing-(now-b.at).Seconds()*rate, 0)
	b.at = now
}

func (l *Limiter) reserve(name string, cost int, patience time.Duration) (Turn, time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.settings
	switch {
	case !s.Enabled || cost <= 0:
		return Turn{}, 0, nil
	case cost > s.Burst:
		return Turn{}, 0, tooCostly(cost, s.Burst)
	}
	now := l.clock.Now()
	b := l.find(name, now)
	b.refill(now, s.Rate)
	wait := timeToGain(b.missing+float64(cost-s.Burst), s.Rate)
	if wait > min(patience, s.MaxWait) {
		return Turn{}, 0, &LimitedError{wait: wait}
	}
	b.missing += float64(cost)
	b.taken += int64(cost)
	return Turn{bucket: b, cost: int64(cost), taken: b.taken}, wait, nil
}

// find returns name's bucket, made if need be. The lock is held.
func (l *Limiter) find(name string, now time.Duration) *bucket {
	if name == "" {
		return &l.main
	}
	if l.named == nil {
		l.named, _ = simplelru.NewLRU[uint64, *bucket](maxNamed, nil) // fails only for a size below 1
		l.seed = maphash.MakeSeed()
	}
	key := maphash.String(l.seed, name)
	b, ok := l.named.Get(key)
	if !ok {
		l.makeRoom(now)
		b = new(l.debt)
		l.named.Add(key, b)
	}
	return b
}

// makeRoom forgets up to two buckets, so that their number can fall as well as rise.
func (l *Limiter) makeRoom(now time.Duration) {
	l.debt.refill(now, l.settings.Rate)
	for range min(2, l.named.Len()) {
		_, oldest, _ := l.named.GetOldest()
		oldest.refill(now, l.settings.Rate)
		if oldest.missing > 0 && l.named.Len() < maxNamed {
			return
		}
		l.debt.missing = max(l.debt.missing, oldest.missing)
		l.named.RemoveOldest()
	}
}
