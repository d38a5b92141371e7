package ratelimit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/human"
)

const (
	// maxPause is how long a pause is believed. Then a call is sent, to ask again.
	maxPause = 5 * time.Minute
	// maxQuotas bounds the quotas that are remembered. To forget one costs a few calls.
	maxQuotas = 10_000
)

// Quotas slows calls down as a dependency's throttling asks, for each named quota apart.
// A wait that the dependency names pauses the quota. From throttling that names none, it
// learns a pace. It remembers up to 10,000 quotas, and only while they are throttled.
//
// Call [Quotas.Wait] before each call, and [Quotas.Pause] or [Quotas.Throttled] if the
// call was throttled. Quotas is safe for concurrent use, and its zero value is ready.
type Quotas struct {
	// Fleet, unless it is nil, shares the pauses with other processes. Set it before use.
	Fleet SharedPauses

	busy atomic.Bool // known is not empty, so that mostly no lock is needed

	mu      sync.Mutex
	known   *simplelru.LRU[uint64, *quota] // by the name's hash, since a name may be a secret
	cleared map[uint64]time.Time           // what the fleet had at the last Clear
}

// SharedPauses is the pauses of a fleet, by the hash of each quota's name.
type SharedPauses interface {
	// Pause tells the fleet of a pause. It must not block.
	Pause(quota uint64, d time.Duration)
	// Pauses returns when each pause ends. The map is never changed.
	Pauses() map[uint64]time.Time
}

// quota is what is known of one. It is used under the lock of its Quotas.
type quota struct {
	pausedUntil time.Time
	pace        pace
	line        line
}

func (u *quota) expired(now time.Time) bool {
	return !now.Before(u.pausedUntil) && u.line.waiting == 0 && u.pace.forgettable(now)
}

// keyOf is the same in every process.
func keyOf(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// Idle reports whether no quota has been throttled lately, so that [Quotas.Wait] would
// let any call pass. It takes no lock.
func (q *Quotas) Idle() bool { return !q.busy.Load() && len(q.ofFleet()) == 0 }

func (q *Quotas) ofFleet() map[uint64]time.Time {
	if q.Fleet == nil {
		return nil
	}
	return q.Fleet.Pauses()
}

// find returns a quota, or nil if nothing is known of it. It forgets up to two that have
// expired, so that their number falls again. The lock is held.
func (q *Quotas) find(key uint64, now time.Time) *quota {
	if q.known == nil {
		return nil
	}
	for range min(2, q.known.Len()) {
		if _, oldest, _ := q.known.GetOldest(); oldest.expired(now) {
			q.known.RemoveOldest()
		}
	}
	q.busy.Store(q.known.Len() > 0)
	u, _ := q.known.Peek(key)
	return u
}

// note returns a quota that has just been throttled, made if need be. The lock is held.
func (q *Quotas) note(key uint64, now time.Time) *quota {
	u := q.find(key, now)
	if u == nil {
		u = new(quota)
	}
	if q.known == nil {
		q.known, _ = simplelru.NewLRU[uint64, *quota](maxQuotas, nil) // fails only for a size below 1
	}
	q.known.Add(key, u)
	q.busy.Store(true)
	return u
}

// Pause notes that the dependency wants no calls on the named quota for d, of which five
// minutes are believed.
func (q *Quotas) Pause(name string, d time.Duration) {
	key, d, now := keyOf(name), min(d, maxPause), time.Now()
	if q.Fleet != nil {
		q.Fleet.Pause(key, d)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if u := q.note(key, now); now.Add(d).After(u.pausedUntil) {
		u.pausedUntil = now.Add(d)
	}
}

// Throttled notes that the call which [Quotas.Wait] gave p was throttled, with no wait
// named. For a call that did not go through Wait, p is the zero Pass.
func (q *Quotas) Throttled(name string, p Pass) {
	key, now := keyOf(name), time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.note(key, now)
	if p.quota != u {
		p = Pass{}
	}
	u.pace.throttle(p.number, p.sent, now)
}

// Left returns about how long a call on the named quota would now have to wait.
func (q *Quotas) Left(name string) time.Duration {
	if q.Idle() {
		return 0
	}
	key, fleet, now := keyOf(name), q.ofFleet(), time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.find(key, now)
	left := q.pauseOf(key, u, fleet, now)
	if u != nil {
		left = max(left, u.pace.wait(now)+time.Duration(u.line.waiting)*u.pace.interval(now))
	}
	return left
}

// pauseOf returns how much longer a quota is paused. u may be nil. The lock is held.
func (q *Quotas) pauseOf(key uint64, u *quota, fleet map[uint64]time.Time, now time.Time) (left time.Duration) {
	if u != nil && u.pausedUntil.After(now) {
		left = u.pausedUntil.Sub(now)
	}
	if until, ok := fleet[key]; ok && !until.Equal(q.cleared[key]) {
		left = max(left, until.Sub(now))
	}
	return left
}

// Clear makes this process forget every pause and pace.
func (q *Quotas) Clear() {
	fleet := q.ofFleet()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cleared = fleet
	if q.known != nil {
		for _, u := range q.known.Values() {
			u.pace.lift(time.Now()) // for the callers in its line
		}
		q.known.Purge()
	}
	q.busy.Store(false)
}

// QuotaStats is the state of [Quotas] at one moment. It never names a quota.
type QuotaStats struct {
	// Paused is how many quotas wait for a time that the dependency named.
	Paused int
	// Paced is how many keep to a learned pace.
	Paced int
	// Pace is the calls a second of the slowest of those, or 0 if there is none.
	Pace float64
	// Reason says in a sentence why that one is paced.
	Reason string
	// ReasonAt is when its pace began.
	ReasonAt time.Time
}

// Stats returns the state now.
func (q *Quotas) Stats() (st QuotaStats) {
	fleet, now := q.ofFleet(), time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for key := range fleet {
		if (q.known == nil || !q.known.Contains(key)) && q.pauseOf(key, nil, fleet, now) > 0 {
			st.Paused++
		}
	}
	if q.known == nil {
		return st
	}
	for _, key := range q.known.Keys() {
		u, _ := q.known.Peek(key)
		if q.pauseOf(key, u, fleet, now) > 0 {
			st.Paused++
		}
		st.addPace(&u.pace, now)
	}
	return st
}

func (st *QuotaStats) addPace(p *pace, now time.Time) {
	interval := p.interval(now)
	if interval == 0 {
		return
	}
	st.Paced++
	if rate := 1 / interval.Seconds(); st.Pace == 0 || rate < st.Pace {
		st.Pace, st.ReasonAt = rate, p.spacing.began
		st.Reason = fmt.Sprintf("the dependency throttled %s of the calls and named no wait, so calls are spaced out", human.Percent(p.freeShare()))
	}
}
