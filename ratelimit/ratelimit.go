package ratelimit

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/priority"
)

// Limiter is a rate limit, with one token bucket for each name that [Limiter.Take] is
// given. It is safe for concurrent use. The zero Limiter is off until it is configured.
//
// A bucket is forgotten once it is full again, which loses nothing. If over 100,000
// are not, the longest unused one goes, and its debt passes to every bucket made until
// it would have been full. So a name never gets more than its limit, however many
// names there are.
type Limiter struct {
	mu       sync.Mutex
	clock    *clock.Clock
	settings Settings
	main     bucket                          // of the empty name
	named    *simplelru.LRU[uint64, *bucket] // by the name's hash, since a name may be long
	seed     maphash.Seed
	debt     bucket // what a new bucket starts as
}

// New returns a limiter with its whole burst available. s.Enabled must be set.
func New(s Settings) (*Limiter, error) {
	l := new(Limiter)
	if err := cmp.Or(l.Configure(s), check.On("ratelimit.enabled", "Enabled", s.Enabled)); err != nil {
		return nil, err
	}
	return l, nil
}

// Configure changes the settings and keeps the tokens. Calls that are already
// waiting keep their turn.
func (l *Limiter) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clock == nil {
		l.clock = clock.New()
	}
	old, now := l.settings, l.clock.Now()
	l.settings = s
	if s.Rate == old.Rate && s.Burst == old.Burst {
		return nil
	}
	all := []*bucket{&l.main, &l.debt}
	if l.named != nil {
		all = append(all, l.named.Values()...)
	}
	for _, b := range all {
		b.refill(now, old.Rate)
		if b.missing > 0 {
			b.missing = max(b.missing+float64(s.Burst-old.Burst), 0)
		}
	}
	return nil
}

// Wait takes a turn, waiting for at most MaxWait or half the time that ctx has
// left. A turn further off is refused at once. The error matches [ErrLimited],
// or is ctx's.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN is Wait for a call that costs n tokens. One that costs more than Burst
// is always refused.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	_, err := l.Take(ctx, "", n, clock.Never)
	return err
}

// A Turn is the tokens that one call took. The zero Turn took none.
type Turn struct {
	bucket      *bucket
	cost, taken int64
}

// Take is WaitN for name's own bucket, and for a call that has at most left to finish
// in. With no time left, or for a call of low priority, it never waits.
func (l *Limiter) Take(ctx context.Context, name string, cost int, left time.Duration) (Turn, error) {
	if ctx.Err() != nil {
		return Turn{}, errs.Ended(ctx)
	}
	turn, wait, err := l.reserve(name, cost, patienceOf(ctx, left))
	if wait == 0 {
		return turn, err
	}
	ended := clock.Sleep(ctx, wait)
	if ended != nil {
		l.Refund(turn)
		return Turn{}, errs.Ended(ctx)
	}
	return turn, nil
}

// patienceOf returns how long a call with so much time left may wait.
func patienceOf(ctx context.Context, left time.Duration) time.Duration {
	if priority.Of(ctx) == priority.Low {
		return 0
	}
	return max(min(left, clock.Left(ctx))/2, 0)
}

// Refund gives back the tokens of a call that was not made. Tokens that later
// calls have taken since are subtracted: those calls were timed as if this one
// had gone, so a full refund could let more than the burst go at once.
func (l *Limiter) Refund(t Turn) {
	b := t.bucket
	if b == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	back := min(max(t.cost-(b.taken-t.taken), 0), t.cost)
	b.refill(l.clock.Now(), l.settings.Rate)
	b.missing = max(b.missing-float64(back), 0)
	b.taken -= back
}

// Do calls fn when its turn has come.
func Do[T any](ctx context.Context, l *Limiter, fn func(context.Context) (T, error)) (none T, _ error) {
	if err := l.Wait(ctx); err != nil {
		return none, err
	}
	return fn(ctx)
}
