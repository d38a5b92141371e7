package fleetlimit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/bucket"
	"github.com/resilient/resilient/ratelimit"
)

const (
	// maxCalls bounds the calls in one request, and so the store's time for it.
	maxCalls = 256
	// Until the store has been reached, a request may have to connect first, and
	// the process knows of no share to fall back to. It then gets so many timeouts.
	firstContact = 5
)

// startExchange has a goroutine send a's requests, unless one does. The lock is held.
func (l *Limiter) startExchange(a *account) {
	if !a.exchanging {
		a.exchanging = true
		go l.exchange(a)
	}
}

// exchange sends requests until no call waits.
func (l *Limiter) exchange(a *account) {
	for more := true; more; {
		processes := l.status().Processes
		l.mu.Lock()
		calls := slices.Clone(a.waiters[:min(len(a.waiters), maxCalls)])
		a.waiters = slices.Delete(a.waiters, 0, len(calls))
		l.mu.Unlock()

		waits, err := l.send(a, calls, processes)

		l.mu.Lock()
		var change *Change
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

func decisionFor(call ratelimit.Demand, wait time.Duration) decision {
	if wait > call.MaxWait {
		return decision{err: bucket.Limited(wait)}
	}
	return decision{wait: max(wait, 0)}
}

// answerAlone answers the waiters that no longer need the store. The lock is held.
func (l *Limiter) answerAlone(a *account) {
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
func (l *Limiter) send(a *account, calls []*waiter, processes int) ([]time.Duration, error) {
	l.mu.Lock()
	sentAt, limit := l.clock.Now(), l.settings.StoreTimeout
	r := a.request(l.shared, calls, sentAt)
	if processes == 0 && l.outage == nil {
		limit = min(limit, clock.Never/firstContact) * firstContact
	}
	l.mu.Unlock()
	r.Group, r.Holder = l.group, l.holder

	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	g, err := l.requests.Do(ctx, func(ctx context.Context) (ratelimit.Grant, error) { return l.store.Take(ctx, r) })
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %v", limit)
	case err != nil:
		return nil, err
	case len(g.Waits) != len(calls):
		return nil, fmt.Errorf("%d answers for %d calls", len(g.Waits), len(calls))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a.receive(l.shared, &r, &g, sentAt, l.clock.Now())
	return g.Waits, nil
}
