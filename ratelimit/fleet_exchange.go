package ratelimit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

const (
	// maxCalls bounds the calls in one request, and so the store's time for it.
	maxCalls = 256
	// Until the store has been reached, a request may have to connect first, and
	// the process knows of no share to fall back to. It then gets so many timeouts.
	firstContact = 5
)

// startExchange has a goroutine send a's requests, unless one does. The lock is held.
func (l *FleetLimiter) startExchange(a *account) {
	if !a.exchanging {
		a.exchanging = true
		go l.exchange(a)
	}
}

// exchange sends requests until no call waits.
func (l *FleetLimiter) exchange(a *account) {
	for more := true; more; {
		processes := l.status().Processes
		l.mu.Lock()
		calls := slices.Clone(a.waiters[:min(len(a.waiters), maxCalls)])
		a.waiters = slices.Delete(a.waiters, 0, len(calls))
		l.mu.Unlock()

		waits, err := l.send(a, processes, func(now time.Duration) Request { return a.request(l.shared, processes, calls, now) })

		l.mu.Lock()
		var change *FleetChange
		if err != nil {
			change = l.fallBack(a, processes, err)
			a.waiters = append(calls, a.waiters...)
		}
		for i, wait := range waits {
			calls[i].answer <- decisionFor(calls[i].Demand, wait)
		}
		l.answerAlone(a)
		more = len(a.waiters) > 0 || a.spent > 0 && l.outage == nil
		a.exchanging = more
		l.mu.Unlock()
		if change != nil {
			l.announce(*change)
		}
	}
}

func decisionFor(call Demand, wait time.Duration) decision {
	if wait > call.MaxWait {
		return decision{err: limitedFor(wait)}
	}
	return decision{wait: max(wait, 0)}
}

// answerAlone answers the waiters that no longer need the store. The lock is held.
func (l *FleetLimiter) answerAlone(a *account) {
	now := l.clock.Now()
	a.waiters = slices.DeleteFunc(a.waiters, func(w *waiter) bool {
		if w.gone.Load() {
			return true
		}
		d, decided := l.decideAlone(a, w.Demand, now)
		if decided {
			w.answer <- d
		}
		return decided
	})
}

// send makes one request under the time limit, and returns the wait of each call.
// It calls request under the lock.
func (l *FleetLimiter) send(a *account, processes int, request func(now time.Duration) Request) ([]time.Duration, error) {
	l.mu.Lock()
	sentAt, limit := l.clock.Now(), l.settings.StoreTimeout
	r := request(sentAt)
	if processes == 0 && l.outage == nil {
		limit = min(limit, clock.Never/firstContact) * firstContact
	}
	l.mu.Unlock()
	r.Group, r.Holder = l.group, l.holder

	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	g, err := l.ask(ctx, r)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && ctx.Err() != nil:
		a.giveUp(&r)
		return nil, fmt.Errorf("no answer within %v", limit)
	case err != nil:
		return nil, err
	case len(g.Waits) != len(r.Calls):
		return nil, fmt.Errorf("%d answers for %d calls", len(g.Waits), len(r.Calls))
	}
	a.receive(l.shared, &r, &g, sentAt, l.clock.Now())
	return g.Waits, nil
}

// ask returns when ctx ends, also if the store ignores that.
func (l *FleetLimiter) ask(ctx context.Context, r Request) (Grant, error) {
	var g Grant
	var err error
	done := make(chan struct{})
	go l.guard.Run("a rate limit's store", func() { g, err = l.store.Take(ctx, r) }, func(panicked *guard.PanicError) {
		if panicked != nil {
			err = panicked
		}
		close(done)
	})
	select {
	case <-done:
		return g, err
	case <-ctx.Done():
		return Grant{}, ctx.Err()
	}
}
