// Package fleetlimit is a group's rate limit when a ratelimit.Store holds the
// buckets of a whole fleet.
//
// A call is decided in the first of these ways that applies:
//
//   - It takes tokens from the process's stock, which is refilled in the background.
//   - It is refused, because the store's last answer shows that its turn is too far off.
//   - The store is down or slow, so the process's recent share of the limit decides.
//   - It waits for the store's answer, in one request with the other calls that wait.
package fleetlimit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/bucket"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/timeout"
)

const (
	autoTimeout = 50 * time.Millisecond
	maxAccounts = 100_000
	idleAfter   = time.Minute // an account is then forgotten
	maxName     = 128         // a longer partition's name is hashed
)

// Change says that the process has fallen back to its share, or has the store again.
type Change struct {
	FellBack          bool
	Partition, Reason string
}

// Limiter is one group's limit. It is safe for concurrent use.
type Limiter struct {
	store         ratelimit.Store
	group, holder string
	clock         *clock.Clock
	onChange      func(Change)
	guard         guard.Guard
	requests      *timeout.Timeout[ratelimit.Grant]

	mu       sync.Mutex
	settings ratelimit.Settings
	shared   limits
	accounts *simplelru.LRU[string, *account]
	outage   *outage // nil while the store answers
}

// limits are those of the fleet's bucket.
type limits struct {
	rate  float64
	burst int
}

// limitsOf makes room for stocks where the burst is small beside the rate. What
// it adds to the burst it takes from the rate, so a second allows no more than before.
func limitsOf(s ratelimit.Settings) limits {
	const leastRate, leastBurst, most = 500, 0.02, 1 << 50
	burst := min(s.Burst, most)
	if s.Rate >= leastRate {
		burst = max(burst, int(min(s.Rate*leastBurst, most)))
	}
	return limits{rate: s.Rate - float64(max(burst-s.Burst, 0)), burst: burst}
}

// timeFor returns how long the bucket needs to gain so many tokens.
func (m limits) timeFor(tokens float64) time.Duration { return bucket.TimeFor(tokens, m.rate) }

// New returns a limiter, which must be configured before it is used. It calls
// onChange without a lock.
func New(store ratelimit.Store, group string, c *clock.Clock, onChange func(Change)) *Limiter {
	l := &Limiter{store: store, group: group, holder: rand.Text()[:12], clock: c, onChange: onChange}
	// Neither can fail. A request's time limit is that of its context.
	l.accounts, _ = simplelru.NewLRU[string, *account](maxAccounts, nil)
	l.requests, _ = timeout.New[ratelimit.Grant](timeout.Settings{Enabled: true, Limit: time.Hour}, nil)
	return l
}

// Configure changes the settings, which must be valid.
func (l *Limiter) Configure(s ratelimit.Settings) {
	if s.StoreTimeout == 0 {
		s.StoreTimeout = autoTimeout
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settings = s
	if next := limitsOf(s); next != l.shared {
		l.shared = next
		for _, a := range l.accounts.Values() {
			a.forgetBucket()
		}
	}
}

// A decision is a wait, a refusal, or the local bucket that is to decide.
type decision struct {
	wait  time.Duration
	err   error
	share *bucket.Buckets
}

// waiter is a call that needs the store's answer.
type waiter struct {
	ratelimit.Demand
	gone   atomic.Bool   // the call has stopped waiting
	answer chan decision // with room for one
}

// Take is [bucket.Buckets.Take] for the fleet's bucket. With no time left it does
// not wait for the store either.
func (l *Limiter) Take(ctx context.Context, partition string, cost int, left time.Duration) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	if len(partition) > maxName {
		partition = fmt.Sprintf("%x", sha256.Sum256([]byte(partition)))
	}
	a, d, w := l.decide(partition, ratelimit.Demand{Tokens: cost, MaxWait: bucket.Patience(ctx, left)}, left > 0)
	if w != nil {
		d = l.await(ctx, w, left)
	}
	switch {
	case d.share != nil:
		return l.takeFromShare(ctx, a, d.share, cost, left)
	case d.wait == 0:
		return d.err
	}
	if err := clock.Sleep(ctx, d.wait); err != nil {
		return errs.Ended(ctx)
	}
	return nil
}

// decide returns a decision, or else a waiter that will get one.
func (l *Limiter) decide(partition string, call ratelimit.Demand, mayAsk bool) (*account, decision, *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case call.Tokens <= 0:
		return nil, decision{}, nil
	case call.Tokens > l.settings.Burst:
		return nil, decision{err: bucket.TooCostly(call.Tokens, l.settings.Burst)}, nil
	}
	call.MaxWait = min(call.MaxWait, l.settings.MaxWait)
	now := l.clock.Now()
	a := l.account(partition, now)
	a.noteCall(call, now)

	d, decided := l.decideAlone(a, call, now)
	switch {
	case l.outage != nil:
		l.startProbe(now)
		return a, d, nil
	case decided && (d.err != nil || !a.wantsStock(l.shared, now)):
		return a, d, nil
	}
	l.startExchange(a)
	switch {
	case decided:
		return a, d, nil
	case !mayAsk:
		return a, a.borrow(l.shared, call.Tokens, now), nil
	}
	w := &waiter{Demand: call, answer: make(chan decision, 1)}
	a.waiters = append(a.waiters, w)
	return a, d, w
}

// decideAlone decides without the store, if it can. The lock is held.
func (l *Limiter) decideAlone(a *account, call ratelimit.Demand, now time.Duration) (_ decision, decided bool) {
	wait, taken := a.takeStock(l.shared, call, now)
	if taken {
		return decision{wait: wait}, true
	}
	if l.outage != nil {
		return decision{share: l.shareOf(a, call.Tokens)}, true
	}
	if wait := a.expectedWait(l.shared, call.Tokens, now); wait > call.MaxWait {
		return decision{err: bucket.Limited(wait)}, true
	}
	return decision{}, false
}

func (l *Limiter) await(ctx context.Context, w *waiter, left time.Duration) decision {
	timer := time.NewTimer(left)
	defer timer.Stop()
	defer w.gone.Store(true)
	select {
	case d := <-w.answer:
		return d
	case <-ctx.Done():
		return decision{err: errs.Ended(ctx)}
	case <-timer.C:
		return decision{err: fmt.Errorf("the attempt's time ran out before the fleet's store answered: %w", bucket.Limited(0))}
	}
}

// account returns the partition's account, made if need be. The lock is held.
func (l *Limiter) account(partition string, now time.Duration) *account {
	a, ok := l.accounts.Get(partition)
	if ok {
		return a
	}
	// During an outage an account is kept, because a new one starts with a burst.
	for range min(2, l.accounts.Len()) {
		if _, oldest, _ := l.accounts.GetOldest(); l.outage == nil && now-oldest.calledAt > idleAfter {
			l.accounts.RemoveOldest()
		}
	}
	a = newAccount(partition, now)
	l.accounts.Add(partition, a)
	return a
}

// Pause is the store's Pause for the group.
func (l *Limiter) Pause(quota uint64, d time.Duration) {
	l.guard.Contain("a rate limit's store", func() { l.store.Pause(l.group, quota, d) })
}

// Pauses returns the ends of the pauses that the fleet has for the group's quotas.
func (l *Limiter) Pauses() map[uint64]time.Time { return l.status().Pauses[l.group] }

func (l *Limiter) status() (s ratelimit.Status) {
	l.guard.Contain("a rate limit's store", func() { s = l.store.Status() })
	return s
}
