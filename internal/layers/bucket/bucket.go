// Package bucket is the token bucket behind package ratelimit and a command's
// rate limit.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/priority"
)

// ErrLimited matches every rejection.
var ErrLimited = errors.New("rate limit reached")

// LimitedError is the rejection of a call whose turn is too far off.
type LimitedError struct{ wait time.Duration }

// RetryAfter returns how long after the rejection a call's turn would have come.
func (e *LimitedError) RetryAfter() time.Duration { return e.wait }

func (e *LimitedError) Error() string {
	return fmt.Sprintf("%v: try again in %v", ErrLimited, max(e.wait.Round(time.Millisecond), time.Millisecond))
}

// Is matches [ErrLimited].
func (e *LimitedError) Is(target error) bool { return target == ErrLimited }

// Limited returns the rejection of a call whose turn would have come after wait.
func Limited(wait time.Duration) error { return &LimitedError{wait: wait} }

// TooCostly returns the rejection of a call that no bucket could ever admit.
func TooCostly(cost, burst int) error {
	return fmt.Errorf("%w: the call costs %d tokens, but ratelimit.burst is %d: raise it", ErrLimited, cost, burst)
}

// TimeFor returns how long a bucket needs to gain so many tokens: 0 for none or fewer.
func TimeFor(tokens, rate float64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if tokens <= 0 {
		return 0
	}
	return time.Duration(min(tokens/rate*float64(time.Second), float64(century)))
}

// Settings has the fields of ratelimit.Settings, so that one converts to the other.
type Settings struct {
	Enabled bool
	Rate    float64
	Burst   int
	MaxWait time.Duration

	PerProcess   bool
	StoreTimeout time.Duration
}

// maxNamed bounds the buckets that are not full. Full ones need not be kept.
const maxNamed = 100_000

// Buckets has one token bucket for each name. It is safe for concurrent use.
//
// A bucket is forgotten once it is full again, which loses nothing. If there are
// too many that are not, the longest unused one goes, and its debt passes to
// every bucket made until it would have been full. So a name never gets more
// than its limit, however many names there are.
type Buckets struct {
	clock *clock.Clock

	mu       sync.Mutex
	settings Settings
	main     bucket                          // of the empty name
	named    *simplelru.LRU[uint64, *bucket] // by the name's hash, since a name may be long
	seed     maphash.Seed
	debt     bucket // what a new bucket starts as
}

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

// New returns buckets that are all full. s must be valid.
func New(c *clock.Clock, s Settings) *Buckets { return &Buckets{clock: c, settings: s} }

// Configure changes the settings and keeps the tokens. s must be valid.
func (bs *Buckets) Configure(s Settings) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	old, now := bs.settings, bs.clock.Now()
	bs.settings = s
	if s.Rate == old.Rate && s.Burst == old.Burst {
		return
	}
	all := []*bucket{&bs.main, &bs.debt}
	if bs.named != nil {
		all = append(all, bs.named.Values()...)
	}
	for _, b := range all {
		b.refill(now, old.Rate)
		if b.missing > 0 {
			b.missing = max(b.missing+float64(s.Burst-old.Burst), 0)
		}
	}
}

// A Turn is the tokens that one call took. The zero Turn took none.
type Turn struct {
	bucket      *bucket
	cost, taken int64
}

// Take takes cost tokens from name's bucket for a call that has at most left to
// finish in. It waits for at most MaxWait or half of the time left, and refuses
// a later turn at once. A call of low priority never waits.
// The error matches [ErrLimited], or is ctx's.
func (bs *Buckets) Take(ctx context.Context, name string, cost int, left time.Duration) (Turn, error) {
	if ctx.Err() != nil {
		return Turn{}, errs.Ended(ctx)
	}
	turn, wait, err := bs.reserve(name, cost, Patience(ctx, left))
	if wait == 0 {
		return turn, err
	}
	ended := clock.Sleep(ctx, wait)
	if ended != nil {
		bs.Refund(turn)
		return Turn{}, errs.Ended(ctx)
	}
	return turn, nil
}

// Patience returns how long a call with so much time left may wait.
func Patience(ctx context.Context, left time.Duration) time.Duration {
	if priority.Of(ctx) == priority.Low {
		return 0
	}
	return max(min(left, clock.Left(ctx))/2, 0)
}

func (bs *Buckets) reserve(name string, cost int, patience time.Duration) (Turn, time.Duration, error) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	s := &bs.settings
	switch {
	case !s.Enabled || cost <= 0:
		return Turn{}, 0, nil
	case cost > s.Burst:
		return Turn{}, 0, TooCostly(cost, s.Burst)
	}
	now := bs.clock.Now()
	b := bs.find(name, now)
	b.refill(now, s.Rate)
	wait := TimeFor(b.missing+float64(cost-s.Burst), s.Rate)
	if wait > min(patience, s.MaxWait) {
		return Turn{}, 0, &LimitedError{wait: wait}
	}
	b.missing += float64(cost)
	b.taken += int64(cost)
	return Turn{bucket: b, cost: int64(cost), taken: b.taken}, wait, nil
}

// find returns name's bucket, made if need be. The lock is held.
func (bs *Buckets) find(name string, now time.Duration) *bucket {
	if name == "" {
		return &bs.main
	}
	if bs.named == nil {
		bs.named, _ = simplelru.NewLRU[uint64, *bucket](maxNamed, nil) // fails only for a size below 1
		bs.seed = maphash.MakeSeed()
	}
	key := maphash.String(bs.seed, name)
	b, ok := bs.named.Get(key)
	if !ok {
		bs.makeRoom(now)
		b = new(bs.debt)
		bs.named.Add(key, b)
	}
	return b
}

// makeRoom forgets up to two buckets, so that their number can fall as well as rise.
func (bs *Buckets) makeRoom(now time.Duration) {
	bs.debt.refill(now, bs.settings.Rate)
	for range min(2, bs.named.Len()) {
		_, oldest, _ := bs.named.GetOldest()
		oldest.refill(now, bs.settings.Rate)
		if oldest.missing > 0 && bs.named.Len() < maxNamed {
			return
		}
		bs.debt.missing = max(bs.debt.missing, oldest.missing)
		bs.named.RemoveOldest()
	}
}

// Refund gives back the tokens of a call that was not made. Tokens that later
// calls have taken since are subtracted: those calls were timed as if this one
// had gone, so a full refund could let more than the burst go at once.
func (bs *Buckets) Refund(t Turn) {
	b := t.bucket
	if b == nil {
		return
	}
	bs.mu.Lock()
	defer bs.mu.Unlock()
	back := min(max(t.cost-(b.taken-t.taken), 0), t.cost)
	b.refill(bs.clock.Now(), bs.settings.Rate)
	b.missing = max(b.missing-float64(back), 0)
	b.taken -= back
}
