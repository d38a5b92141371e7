package ratelimit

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
)

const (
	autoTimeout = 50 * time.Millisecond
	maxAccounts = 100_000
	idleAfter   = time.Minute // an account is then forgotten
	maxName     = 128         // a longer partition's name is hashed
)

// FleetChange says that a [FleetLimiter] has fallen back to its share, or has its store again.
type FleetChange struct {
	// FellBack is true when the store is lost, and false when it is back.
	FellBack bool
	// Partition names the bucket whose request failed.
	Partition string
	// Reason is a sentence with the cause and the share.
	Reason string
}

// FleetLimiter is a rate limit that holds for all the processes that share a [Store].
// It is safe for concurrent use. A call is decided in the first of these ways that applies:
//
//   - It takes tokens from the process's stock, which is refilled in the background.
//   - It is refused, because the store's last answer shows that its turn is too far off.
//   - The store is down or slow, so the process's recent share of the limit decides.
//   - It waits for the store's answer, in one request with the other calls that wait.
type FleetLimiter struct {
	store         Store
	group, holder string
	clock         *clock.Clock
	onChange      func(FleetChange)
	guard         guard.Guard

	mu       sync.Mutex
	settings Settings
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
func limitsOf(s Settings) limits {
	const leastRate, leastBurst, most = 500, 0.02, 1 << 50
	burst := min(s.Burst, most)
	if s.Rate >= leastRate {
		burst = max(burst, int(min(s.Rate*leastBurst, most)))
	}
	return limits{rate: s.Rate - float64(max(burst-s.Burst, 0)), burst: burst}
}

// timeFor returns how long the bucket needs to gain so many tokens.
func (m limits) timeFor(tokens float64) time.Duration { return timeToGain(tokens, m.rate) }

// NewFleetLimiter returns the limit of that group, which is off until it is
// configured. onChange may be nil, and is called without a lock.
func NewFleetLimiter(store Store, group string, onChange func(FleetChange)) *FleetLimiter {
	l := &FleetLimiter{store: store, group: group, holder: rand.Text()[:12], clock: clock.New(), onChange: onChange}
	l.accounts, _ = simplelru.NewLRU[string, *account](maxAccounts, nil) // fails only for a size below 1
	return l
}

// Configure changes the settings. Give every process the same ones.
func (l *FleetLimiter) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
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
	return nil
}

// A decision is a wait, a refusal, or the local bucket that is to decide.
type decision struct {
	wait  time.Duration
	err   error
	share *Limiter
}

// waiter is a call that needs the store's answer.
type waiter struct {
	Demand
	gone   atomic.Bool   // the call has stopped waiting
	answer chan decision // with room for one
}

// Take is [Limiter.Take] for the fleet's bucket. With no time left it does not wait
// for the store either. Its tokens cannot be given back, because other processes
// have been timed by them.
func (l *FleetLimiter) Take(ctx context.Context, partition string, cost int, left time.Duration) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	if len(partition) > maxName {
		partition = fmt.Sprintf("%x", sha256.Sum256([]byte(partition)))
	}
	a, d, w := l.decide(partition, Demand{Tokens: cost, MaxWait: patienceOf(ctx, left)}, left > 0)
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
func (l *FleetLimiter) decide(partition string, call Demand, mayAsk bool) (*account, decision, *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.settings.Enabled || call.Tokens <= 0:
		return nil, decision{}, nil
	case call.Tokens > l.settings.Burst:
		return nil, decision{err: tooCostly(call.Tokens, l.settings.Burst)}, nil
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
func (l *FleetLimiter) decideAlone(a *account, call Demand, now time.Duration) (_ decision, decided bool) {
	wait, taken := a.takeStock(l.shared, call, now)
	if taken {
		return decision{wait: wait}, true
	}
	if l.outage != nil {
		return decision{share: l.shareOf(a, call.Tokens)}, true
	}
	if wait := a.expectedWait(l.shared, call.Tokens, now); wait > call.MaxWait {
		return decision{err: limitedFor(wait)}, true
	}
	return decision{}, false
}

func (l *FleetLimiter) await(ctx context.Context, w *waiter, left time.Duration) decision {
	timer := time.NewTimer(left)
	defer timer.Stop()
	defer w.gone.Store(true)
	select {
	case d := <-w.answer:
		return d
	case <-ctx.Done():
		return decision{err: errs.Ended(ctx)}
	case <-timer.C:
		return decision{err: fmt.Errorf("the attempt's time ran out before the fleet's store answered: %w", limitedFor(0))}
	}
}

// account returns the partition's account, made if need be. The lock is held.
func (l *FleetLimiter) account(partition string, now time.Duration) *account {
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

// Pause is [Store.Pause] for the group.
func (l *FleetLimiter) Pause(quota uint64, d time.Duration) {
	l.guard.Contain("a rate limit's store", func() { l.store.Pause(l.group, quota, d) })
}

// Pauses returns the ends of the pauses that the fleet has for the group's quotas.
func (l *FleetLimiter) Pauses() map[uint64]time.Time { return l.status().Pauses[l.group] }

func (l *FleetLimiter) status() (s Status) {
	l.guard.Contain("a rate limit's store", func() { s = l.store.Status() })
	return s
}
