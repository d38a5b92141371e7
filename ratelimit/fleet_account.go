package ratelimit

import (
	"math"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const (
	// A stock is meant to last for stockTime. It is void after stockLife, which is
	// how long a process that has died keeps the others from a full burst.
	stockTime = 100 * time.Millisecond
	stockLife = 500 * time.Millisecond
	// maxQuiet bounds the time for which an empty bucket is not asked again.
	maxQuiet = 20 * time.Millisecond
)

// account is a process's dealings with one of the fleet's buckets. It is used
// under the limiter's lock.
type account struct {
	partition  string
	waiters    []*waiter // not yet sent
	exchanging bool      // a goroutine talks to the store

	// The stock's last token may be used from readyAt, and each one before it a
	// token's time earlier.
	stock, refillAt  int
	readyAt, expires time.Duration

	// The bucket had level tokens at some time between sentAt and answeredAt.
	level              float64
	sentAt, answeredAt time.Duration

	// These are about the calls since the last request.
	demand   float64
	lastCall Demand
	calledAt time.Duration
	spent    int // tokens used without the store, which it should hear of
	spentAt  time.Duration
	// prepaid is what unanswered requests asked for. The store may have taken it
	// for nobody, so it counts as a part of spent.
	prepaid int

	usage usage
	share share
}

func newAccount(partition string, now time.Duration) *account {
	return &account{partition: partition, level: math.Inf(1), sentAt: now - idleAfter}
}

// forgetBucket drops what was taken and learned under other limits.
func (a *account) forgetBucket() { a.stock, a.readyAt, a.level = 0, 0, math.Inf(1) }

func (a *account) noteCall(call Demand, now time.Duration) {
	a.demand += float64(call.Tokens)
	a.lastCall, a.calledAt = call, now
}

func (a *account) stockAt(now time.Duration) int {
	if now >= a.expires {
		a.stock = 0
	}
	return a.stock
}

func (a *account) takeStock(m limits, call Demand, now time.Duration) (wait time.Duration, ok bool) {
	rest := a.stockAt(now) - call.Tokens
	if rest < 0 {
		return 0, false
	}
	if a.readyAt > now {
		wait = max(a.readyAt-now-m.timeFor(float64(rest)), 0)
	}
	if wait > call.MaxWait {
		return 0, false
	}
	a.stock = rest
	return wait, true
}

// expectedWait returns the least that the store could answer for so many tokens,
// since other processes only take. For a moment after an answer it assumes that
// they take all that comes, so that a flood of calls is no flood of requests. That
// moment is too short for the bucket to fill, so no token is lost.
func (a *account) expectedWait(m limits, tokens int, now time.Duration) time.Duration {
	wait := m.timeFor(float64(tokens) - a.level)
	if wait > 0 && now-a.answeredAt >= min(m.timeFor(float64(m.burst)/4), maxQuiet) {
		wait -= now - a.sentAt
	}
	return wait
}

// wantsStock reports whether the stock is low, and the bucket may have more.
func (a *account) wantsStock(m limits, now time.Duration) bool {
	return a.stock <= a.refillAt && !a.exchanging && a.expectedWait(m, a.lastCall.Tokens, now) <= min(a.lastCall.MaxWait, stockTime)
}

// borrow decides for a run that cannot wait for the store, such as a hedge. It
// may go if the bucket was at least half full a moment ago.
func (a *account) borrow(m limits, tokens int, now time.Duration) decision {
	rest := a.level - float64(tokens)
	if now-a.sentAt > time.Second || math.IsInf(rest, 1) || rest < float64(m.burst)/2 {
		return decision{err: limitedFor(0)}
	}
	a.level = rest
	a.spend(tokens, m.burst, now)
	return decision{}
}

// spend notes tokens that the store has not granted, up to a bound.
func (a *account) spend(tokens, most int, now time.Duration) {
	a.spent, a.spentAt = min(a.spent+tokens, most), now
}

// inquiry returns the account's part of a request that takes nothing.
func (a *account) inquiry(m limits, processes int, now time.Duration) Request {
	return Request{
		Partition: a.partition, Rate: m.rate, Burst: m.burst, Missing: a.missingIfLost(m, processes, now),
		Kept: a.stockAt(now), StockLife: stockLife,
	}
}

// missingIfLost returns [Request.Missing]. A store that loses the bucket once may
// lose it after every request, and each process then has one to itself. So it is
// given only an equal share of the rate since the last answer, and of the burst.
func (a *account) missingIfLost(m limits, processes int, now time.Duration) float64 {
	burst, share, idle := float64(m.burst), 1/float64(max(processes, 1)), now-a.answeredAt
	if math.IsInf(a.level, 1) || idle-KeepFull > m.timeFor(burst-a.level) {
		return 0
	}
	most := max(share*burst, float64(a.lastCall.Tokens))
	return max(burst-min(a.level+share*m.rate*idle.Seconds(), most), 0)
}

// request returns the account's part of a request, for the given calls.
func (a *account) request(m limits, processes int, calls []*waiter, now time.Duration) Request {
	r := a.inquiry(m, processes, now)
	for _, w := range calls {
		r.Calls = append(r.Calls, w.Demand)
	}
	if now-a.spentAt < time.Second { // older ones are no part of this second
		r.Spent = max(a.spent-a.prepaid, 0)
	}
	// A request follows when half of the stock is used, so the stock at most doubles
	// with each, and a few quick calls take few tokens.
	perSecond := min(a.demand/max(now-a.sentAt, 1).Seconds(), m.rate)
	wanted := int(min(perSecond*stockTime.Seconds(), 4*a.demand, float64(m.burst)))
	if wanted >= a.lastCall.Tokens {
		r.Stock = Demand{Tokens: max(wanted-r.Kept, 0), MaxWait: min(a.lastCall.MaxWait, stockTime)}
	}
	a.demand, a.spent, a.prepaid = 0, 0, 0
	return r
}

// giveUp notes that a request got no answer.
func (a *account) giveUp(r *Request) {
	a.prepaid += r.Stock.Tokens
	for _, call := range r.Calls {
		a.prepaid += call.Tokens
	}
}

// receive takes in the answer to a request that was sent at sentAt.
func (a *account) receive(m limits, r *Request, g *Grant, sentAt, now time.Duration) {
	taken := r.Spent + g.Stock
	for i, call := range r.Calls {
		if g.Waits[i] <= call.MaxWait {
			taken += call.Tokens
		}
	}
	a.usage.add(float64(taken), g.Taken, now)
	a.sentAt, a.answeredAt = sentAt, now
	if m != (limits{rate: r.Rate, burst: r.Burst}) { // the settings changed meanwhile
		return
	}
	a.level, a.stock, a.expires = g.Level, a.stockAt(now)+g.Stock, sentAt+stockLife
	a.refillAt = a.stock / 2
	if g.Stock > 0 {
		a.readyAt = max(a.readyAt, clock.Add(now, m.timeFor(-g.Level)))
	}
}
