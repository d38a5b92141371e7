package adapter

import (
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// A connection can die with no sign of it, and a client goes on using it for many
// minutes. So a peer that has answered nothing for a while gets a new connection.
// That is only a suspicion: the calls on the old one must be left to finish.
const (
	// SilentAfter is how long a peer may answer nothing after an attempt was sent.
	SilentAfter = 10 * time.Second
	// SilentAfterTimeout is how long it may after an attempt has timed out. It is also
	// the least time between two replacements.
	SilentAfterTimeout = 4 * time.Second

	// maxPeers bounds the memory. To forget a peer only makes its wait start anew.
	maxPeers = 1024
)

// Silence finds the peers, such as hosts or connections, that have stopped
// answering. It has no timer: the attempts that are sent do the looking. Times are
// readings of any one monotonic clock, from zero up. The zero value is ready, and
// is safe for concurrent use. A known peer costs no lock and no allocation.
type Silence[K comparable] struct {
	peers sync.Map // from K to *Peer
	added atomic.Int32
}

// Of returns the peer for key.
func (s *Silence[K]) Of(key K) *Peer {
	if p, known := s.peers.Load(key); known {
		return p.(*Peer)
	}
	return s.add(key)
}

func (s *Silence[K]) add(key K) *Peer {
	if s.added.Add(1)%maxPeers == 0 {
		s.prune()
	}
	p, _ := s.peers.LoadOrStore(key, new(Peer))
	return p.(*Peer)
}

// prune keeps only peers that owe an answer, and at most maxPeers of them.
func (s *Silence[K]) prune() {
	kept := 0
	for key, p := range s.peers.Range {
		if kept < maxPeers && p.(*Peer).due.Load() != 0 {
			kept++
		} else {
			s.peers.Delete(key)
		}
	}
}

// TakeSilent yields the key of each peer whose connection is to be replaced, and gives it
// a new peer. It is for a client that cannot tell ahead which peer an attempt will go to.
func (s *Silence[K]) TakeSilent(now time.Duration) iter.Seq[K] {
	return func(yield func(K) bool) {
		for key, value := range s.peers.Range {
			if p := value.(*Peer); !p.silent(now) || now < p.keptUntil {
				continue
			}
			if s.peers.CompareAndSwap(key, value, &Peer{keptUntil: now + SilentAfterTimeout}) && !yield(key.(K)) {
				return
			}
		}
	}
}

// Peer is what the attempts sent to one peer have shown. It is safe for concurrent use.
type Peer struct {
	due  atomic.Int64 // when it becomes silent, or zero if it owes no answer
	next atomic.Int64 // the earliest time for another replacement

	keptUntil time.Duration // the same for [Silence.TakeSilent], which made it
}

// Doubt is what an attempt should do about its peer's connections.
type Doubt uint8

// The doubts.
const (
	NoDoubt Doubt = iota
	Silent        // the peer is silent, so a connection that has lain idle may be dead too
	Replace       // it is silent, and this attempt is the one to have its connection replaced
)

// Sent notes that an attempt is sent now, and says what that attempt should do.
func (p *Peer) Sent(now time.Duration) Doubt {
	if p.due.Load() == 0 {
		p.due.CompareAndSwap(0, int64(now+SilentAfter))
	}
	if !p.silent(now) {
		return NoDoubt
	}
	next := p.next.Load()
	if int64(now) >= next && p.next.CompareAndSwap(next, int64(now+SilentAfterTimeout)) {
		return Replace
	}
	return Silent
}

// Answered notes that the peer has sent something, be it an error.
func (p *Peer) Answered() {
	if p.due.Load() != 0 {
		p.due.Store(0)
	}
}

// TimedOut notes that an attempt has waited for the peer in vain. One that the
// caller has merely cancelled needs no note.
func (p *Peer) TimedOut(now time.Duration) {
	if due, sooner := p.due.Load(), int64(now+SilentAfterTimeout); sooner < due {
		p.due.CompareAndSwap(due, sooner)
	}
}

// Raced notes that a call has had several runs in vain, the first of them sent at
// the given time. If the peer has answered nothing since, it is silent at once: the
// call's remaining run may be the last attempt that is sent for long.
func (p *Peer) Raced(sent, now time.Duration) {
	if due := p.due.Load(); due > int64(now) && due <= int64(sent+SilentAfter) {
		p.due.CompareAndSwap(due, max(int64(now), 1))
	}
}

func (p *Peer) silent(now time.Duration) bool {
	due := p.due.Load()
	return due != 0 && int64(now) >= due
}
