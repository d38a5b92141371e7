package command

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
)

// OverflowPartition is the name, in statistics and circuit events, of the
// partition that new ones share while partitions.max others are all busy.
const OverflowPartition = "(overflow)"

// An idle partition is dropped after maxIdle, or sooner if its place is needed.
// One whose circuit knew of failures when it fell idle is spared for
// troubledFor longer than others, so that a stream of new names cannot make the
// group forget an outage. After that it is the first to go.
const (
	maxIdle     = time.Hour
	troubledFor = time.Minute
)

// partitions is a group's bounded set of partitions.
type partitions struct {
	group *group
	main  *partition // for calls with no partition

	mu       sync.Mutex
	settings *config.Settings
	named    map[string]*partition
	overflow *partition
	// The idle partitions, longest idle first.
	calm, troubled partitionList
}

// usage says whether a partition may be dropped.
type usage struct {
	owner *partitions  // nil for a partition that is never dropped
	users atomic.Int64 // calls and runs; it rises from zero only under the owner's lock

	// While it is idle, under the owner's lock:
	idleSince  time.Duration
	list       *partitionList
	prev, next *partition
}

// configure gives valid settings to every partition, and reports whether they are new.
func (ps *partitions) configure(g *group, s *config.Settings) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	old := ps.settings
	if old != nil && *old == *s {
		return false
	}
	ps.settings = s
	if old == nil {
		ps.group, ps.main = g, g.newPartition("", s)
		return true
	}
	ps.shrink(s.Partitions.Max)
	for _, p := range ps.list() {
		p.configure(s)
	}
	return true
}

// all returns every partition that has not aged out, main first.
func (ps *partitions) all() []*partition {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expire(ps.group.reg.clock.Now())
	return ps.list()
}

func (ps *partitions) list() []*partition {
	all := slices.AppendSeq(append(make([]*partition, 0, len(ps.named)+2), ps.main), maps.Values(ps.named))
	if ps.overflow != nil {
		all = append(all, ps.overflow)
	}
	return all
}

// enter returns the named partition, which stays until its leave is called.
func (ps *partitions) enter(name string) *partition {
	if name == "" {
		return ps.main
	}
	return ps.enterNamed(name)
}

func (ps *partitions) enterNamed(name string) *partition {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.named[name]
	if p == nil {
		p = ps.add(name)
	}
	p.retain()
	p.unlist()
	return p
}

// add makes the named partition. While all the others are busy, it returns the
// overflow partition instead.
func (ps *partitions) add(name string) *partition {
	ps.shrink(ps.settings.Partitions.Max - 1)
	if len(ps.named) >= ps.settings.Partitions.Max {
		if ps.overflow == nil {
			ps.overflow = ps.group.newPartition(OverflowPartition, ps.settings)
		}
		return ps.overflow
	}
	if ps.named == nil {
		ps.named = make(map[string]*partition)
	}
	p := ps.group.newPartition(name, ps.settings)
	p.owner, ps.named[name] = ps, p
	return p
}

// shrink drops idle partitions until at most n are left, or none is idle.
func (ps *partitions) shrink(n int) {
	for len(ps.named) > n {
		p, troubled := ps.calm.first, ps.troubled.first
		if troubled != nil && (p == nil || troubled.idleSince+troubledFor < p.idleSince) {
			p = troubled
		}
		if p == nil {
			return
		}
		ps.drop(p)
	}
}

// expire drops the partitions that have been idle for maxIdle, or for as long as
// a circuit may stay open if that is longer.
func (ps *partitions) expire(now time.Duration) {
	keep := max(maxIdle, ps.settings.Circuit.OpenFor, ps.settings.Circuit.MaxOpenFor)
	for _, l := range [...]*partitionList{&ps.calm, &ps.troubled} {
		for l.first != nil && now > clock.Add(l.first.idleSince, keep) {
			ps.drop(l.first)
		}
	}
}

func (ps *partitions) drop(p *partition) {
	p.unlist()
	delete(ps.named, p.name)
}

// rest puts p on an idle list, unless it has a user again or has been dropped.
func (ps *partitions) rest(p *partition) {
	now := ps.group.reg.clock.Now()
	list := &ps.calm
	if p.circuit.Remembers(now) {
		list = &ps.troubled
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p.users.Load() > 0 || ps.named[p.name] != p {
		return
	}
	p.unlist()
	p.idleSince = now
	list.push(p)
	ps.expire(now)
}

// retain adds a user to a partition that the caller has entered.
func (p *partition) retain() {
	if p.owner != nil {
		p.users.Add(1)
	}
}

// leave undoes one enter or retain.
func (p *partition) leave() {
	if p.owner == nil {
		return
	}
	users := p.users.Add(-1)
	if users == 0 {
		p.owner.rest(p)
	}
}

// partitionList links partitions through their own fields, because a partition
// joins and leaves one on every call and container/list would allocate.
type partitionList struct{ first, last *partition }

func (l *partitionList) push(p *partition) {
	p.list, p.prev = l, l.last
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

func (p *partition) unlist() {
	if p.list == nil {
		return
	}
	if p.prev == nil {
		p.list.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		p.list.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.list, p.prev, p.next = nil, nil, nil
}
