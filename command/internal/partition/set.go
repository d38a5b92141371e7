package partition

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
)

// Overflow names the partition that new ones share while the set is full of busy ones.
const Overflow = "(overflow)"

// An idle partition is dropped after maxIdle, or sooner if its place is needed.
// One whose circuit knew of failures when it fell idle is spared for
// troubledFor longer than others, so that a stream of new names cannot make the
// group forget an outage. After that it is the first to go.
const (
	maxIdle     = time.Hour
	troubledFor = time.Minute
)

// Set is a group's partitions. It is safe for concurrent use.
type Set struct {
	// Main is for the calls that name no partition.
	Main *Partition

	clock    *clock.Clock
	observer Observer

	mu       sync.Mutex
	settings *config.Settings
	named    map[string]*Partition // at most partitions.max
	pinned   map[string]*Partition // those of endpoints, and for overflow; never dropped
	// The idle ones of named, longest idle first.
	calm, troubled list
}

// NewSet returns a set with only its main partition. The settings must be valid.
func NewSet(c *clock.Clock, settings *config.Settings, o Observer) *Set {
	s := &Set{clock: c, observer: o, settings: settings, named: map[string]*Partition{}, pinned: map[string]*Partition{}}
	s.Main = s.newPartition("")
	return s
}

// Configure gives valid settings to every partition.
func (s *Set) Configure(settings *config.Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	s.shrink(settings.Partitions.Max)
	for _, p := range s.list() {
		p.configure(settings)
	}
}

// All returns every partition that has not aged out, the main one first.
func (s *Set) All() []*Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire(s.clock.Now())
	return s.list()
}

func (s *Set) list() []*Partition {
	all := append(make([]*Partition, 0, 1+len(s.named)+len(s.pinned)), s.Main)
	return slices.AppendSeq(slices.AppendSeq(all, maps.Values(s.named)), maps.Values(s.pinned))
}

// Pin returns the partition of an endpoint. It is never dropped, needs no Leave,
// and takes none of the places of partitions.max.
func (s *Set) Pin(endpoint string) *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pin(endpoint)
}

func (s *Set) pin(name string) *Partition {
	p := s.pinned[name]
	if p == nil {
		if old := s.named[name]; old != nil {
			s.drop(old)
		}
		p = s.newPartition(name)
		s.pinned[name] = p
	}
	return p
}

// Enter returns the named partition, which stays until its Leave is called.
func (s *Set) Enter(name string) *Partition {
	if name == "" {
		return s.Main
	}
	return s.EnterAt("", name)
}

// EnterAt is Enter for a partition of an endpoint, whose name begins with the
// endpoint's and a slash. Endpoints never share a partition, even when the set is full.
func (s *Set) EnterAt(endpoint, name string) *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.named[name]
	if p == nil {
		p = s.add(endpoint, name)
	}
	p.Retain()
	p.unlist()
	return p
}

// add makes the named partition. While all the others are busy, it returns the
// endpoint's overflow partition instead.
func (s *Set) add(endpoint, name string) *Partition {
	if p := s.pinned[name]; p != nil {
		return p
	}
	s.shrink(s.settings.Partitions.Max - 1)
	switch {
	case len(s.named) < s.settings.Partitions.Max:
	case endpoint == "":
		return s.pin(Overflow)
	default:
		return s.pin(endpoint + "/" + Overflow)
	}
	p := s.newPartition(name)
	p.owner, s.named[name] = s, p
	return p
}

// shrink drops idle partitions until at most n are left, or none is idle.
func (s *Set) shrink(n int) {
	for len(s.named) > n {
		p, troubled := s.calm.first, s.troubled.first
		if troubled != nil && (p == nil || troubled.idleSince+troubledFor < p.idleSince) {
			p = troubled
		}
		if p == nil {
			return
		}
		s.drop(p)
	}
}

// expire drops the partitions that have been idle for maxIdle, or for as long as
// a circuit may stay open if that is longer.
func (s *Set) expire(now time.Duration) {
	keep := max(maxIdle, s.settings.Circuit.OpenFor, s.settings.Circuit.MaxOpenFor)
	for _, l := range [...]*list{&s.calm, &s.troubled} {
		for l.first != nil && now > clock.Add(l.first.idleSince, keep) {
			s.drop(l.first)
		}
	}
}

func (s *Set) drop(p *Partition) {
	p.unlist()
	delete(s.named, p.Name)
}

// leave takes a user from p. After the last it puts p on an idle list, unless p
// has a user again or has been dropped.
func (s *Set) leave(p *Partition) {
	users := p.users.Add(-1)
	if users > 0 {
		return
	}
	now := s.clock.Now()
	idle := &s.calm
	if p.Circuit.Remembers(now) {
		idle = &s.troubled
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.users.Load() > 0 || s.named[p.Name] != p {
		return
	}
	p.unlist()
	p.idleSince = now
	idle.push(p)
	s.expire(now)
}
