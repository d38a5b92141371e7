package balance

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Max is how many endpoints a Mask, and so a Set, can have.
const Max = 64

// Mask has a bit for each member of a set, by index.
type Mask uint64

// Has reports whether the bit of member i is set.
func (m Mask) Has(i int) bool { return m&(1<<i) != 0 }

// First returns the lowest index in a mask that is not empty.
func (m Mask) First() int { return bits.TrailingZeros64(uint64(m)) }

// Member is an endpoint as one command has it.
type Member struct {
	*Endpoint
	Rank     int
	HasCheck bool // it has a health check, so no call is its probe
}

// Set is the endpoints of one command.
type Set struct {
	Members []Member
	ranks   []Mask // best first
}

// NewSet returns the set of between 1 and Max members, which have one balancer.
func NewSet(members []Member) *Set {
	s := &Set{Members: members}
	for i, m := range members {
		if at := slices.IndexFunc(s.ranks, func(r Mask) bool { return members[r.First()].Rank == m.Rank }); at >= 0 {
			s.ranks[at] |= 1 << i
		} else {
			s.ranks = append(s.ranks, 1<<i)
		}
	}
	slices.SortFunc(s.ranks, func(x, y Mask) int { return cmp.Compare(members[x.First()].Rank, members[y.First()].Rank) })
	return s
}

// All returns every member.
func (s *Set) All() Mask { return 1<<len(s.Members) - 1 }

// RanksOf returns the members that share a rank with any of those given.
func (s *Set) RanksOf(members Mask) (all Mask) {
	for _, rank := range s.ranks {
		if rank&members != 0 {
			all |= rank
		}
	}
	return all
}

// Outranked reports whether one of among has a better rank than member i.
func (s *Set) Outranked(i int, among Mask) bool {
	for _, rank := range s.ranks {
		if rank&among != 0 {
			return !rank.Has(i)
		}
	}
	return false
}

// Risk is what it would cost a call to be a probe that fails.
type Risk uint8

// The risks.
const (
	NoProbe Risk = iota // it must not be one
	Movable             // nothing: it would go on to another endpoint
	Lost                // the call
)

// Query is what an attempt asks for.
type Query struct {
	Now   time.Duration
	Among Mask // the members that it may go to
	Last  Mask // those that it should go to only if no other is healthy
	Risk  Risk
}

// Best returns the member that an attempt should go to, of those that are neither
// in doubt nor have asked for a wait, or -1. That is the least loaded of the best
// rank, and equals take turns. It may instead return one that is due for a probe,
// and then reports that Probe must be asked.
func (s *Set) Best(q Query) (i int, probe bool) {
	b := s.Members[0].balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	if q.Risk == Movable {
		b.movableUntil = q.Now + longestIdle
	}
	for _, among := range [...]Mask{q.Among &^ q.Last, q.Among & q.Last} {
		for _, rank := range s.ranks {
			if i, probe = s.bestOf(rank&among, &q); i >= 0 {
				return i, probe
			}
		}
	}
	return -1, false
}

// bestOf is Best for members of one rank.
func (s *Set) bestOf(rank Mask, q *Query) (best int, probe bool) {
	var healthy Mask
	ideal := averages{latency: math.Inf(1), failures: 1}
	for rest := rank; rest != 0; rest &= rest - 1 {
		i := rest.First()
		m := &s.Members[i]
		switch doubted := m.doubted(q.Now); {
		case q.Now < m.avoided:
		case (doubted || m.failed > 0 && rank != 1<<i && m.dueForTrial(q.Now)) && m.mayProbe(q):
			return i, true
		case !doubted:
			healthy |= 1 << i
			ideal.lower(m.Endpoint)
		}
	}
	best = -1
	var least float64
	for rest := healthy; rest != 0; rest &= rest - 1 {
		i := rest.First()
		e := s.Members[i].Endpoint
		if load := e.load(ideal, q.Now); best < 0 || load < least || load == least && e.lastRun < s.Members[best].lastRun {
			best, least = i, load
		}
	}
	return best, false
}

// averages are the best of a rank, among the endpoints that have had a success.
type averages struct{ latency, failures float64 }

func (a *averages) lower(e *Endpoint) {
	if e.latency > 0 && e.latency < a.latency {
		a.latency = e.latency
	}
	if e.latency > 0 && e.failures < a.failures {
		a.failures = e.failures
	}
}

// load is the calls in flight and the next, weighed by how much slower and more
// failing than the best the endpoint has been, unless that may be chance.
func (e *Endpoint) load(best averages, now time.Duration) float64 {
	if e.failed == 0 && e.dueForTrial(now) {
		return 0
	}
	load := float64(e.inFlight + int(e.shadowsLeft(now)+0.5) + 1)
	if own, least := e.latency+float64(noticeable), best.latency+float64(noticeable); own >= slowerBy*least {
		load *= own / least
	}
	if excess := e.failures - best.failures; excess > gain { // more than one failure
		load *= 1 + failureWeight*excess
	}
	return load
}

// mayProbe reports whether the attempt may be the member's probe, or start its
// health check.
func (m *Member) mayProbe(q *Query) bool {
	b := m.balancer
	rare := b.runs-b.probedAt >= riskyEvery
	switch {
	case q.Risk == NoProbe || q.Now < m.nextProbe:
		return false
	case m.HasCheck: // one that was wrong before may be so again, at the cost of a call
		return !m.checking && (!m.vouched || m.failed == 0 || rare)
	}
	return q.Risk == Movable || rare && q.Now >= b.movableUntil
}

// Probe reports whether member i is to be probed now: by its health check, if it
// has one, and otherwise by the attempt. No attempt is a probe unless another
// member is healthy. limit is how long the attempt need wait for its answer: until
// it would be overdue anywhere.
func (s *Set) Probe(i int, q Query) (limit time.Duration, ok bool) {
	m := &s.Members[i]
	b := m.balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	var peak time.Duration
	for rest := q.Among &^ (1 << i); rest != 0; rest &= rest - 1 {
		if other := s.Members[rest.First()]; !other.doubted(q.Now) {
			peak, ok = max(peak, other.peak), true
		}
	}
	if !m.mayProbe(&q) || !ok && !m.HasCheck {
		return 0, false
	}
	m.wait = min(2*max(m.wait, firstWait), longestWait)
	m.nextProbe, m.checking, b.probedAt = q.Now+m.wait, m.HasCheck, b.runs
	return patience(max(peak, m.peak)), true
}

// LastResort returns where to go when Best has nothing, or -1: the healthy member
// whose wait ends first, or else the one that has gone longest without a run.
func (s *Set) LastResort(q Query) int {
	b := s.Members[0].balancer
	b.mu.Lock()
	defer b.mu.Unlock()
	best := -1
	for rest := q.Among; rest != 0; rest &= rest - 1 {
		if i := rest.First(); best < 0 || s.Members[i].sooner(s.Members[best].Endpoint, q.Now) {
			best = i
		}
	}
	return best
}

func (e *Endpoint) sooner(other *Endpoint, now time.Duration) bool {
	if doubted := e.doubted(now); doubted != other.doubted(now) {
		return !doubted
	}
	return cmp.Or(cmp.Compare(max(e.avoided, now), max(other.avoided, now)), cmp.Compare(e.lastRun, other.lastRun)) < 0
}
