package durable

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// limiter bounds the handlers that run at once. A handler needs a place in the
// pool that all kinds share, and one in the pool of its own kind. It takes both
// together, so that nobody holds one while waiting for the other.
//
// Invariant: whenever mu is free, no waiter could be given a slot.
type limiter struct {
	mu     sync.Mutex
	shared pool
	lines  []*line // served in turn, so that no kind starves another

	abandoned      map[string]int // handlers that were left behind and still run, by job id
	totalAbandoned atomic.Int64
}

// pool is a bounded number of places. The limiter's lock guards it.
type pool struct{ limit, used, abandoned int }

// place is one unit of a pool. A Do inside a handler borrows the handler's
// places, or handlers that fill a pool would wait for each other. Only the last
// of the users may lend it on.
type place struct {
	pool  *pool
	users []*slot
}

// slot is the right to run one handler.
type slot struct {
	parent      *slot // of the handler inside which the Do was called, if any
	shared, own *place
	abandonedID string
}

// line holds the waiters that want the same, oldest first, as channels of slots.
type line struct {
	kind    *pool
	parent  *slot
	waiters list.List
}

// tryAcquire returns nil if there is no room.
func (l *limiter) tryAcquire(kind *pool, parent *slot) *slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.grant(kind, parent)
}

// acquire waits for a slot. It returns nil if ctx ends first.
func (l *limiter) acquire(ctx context.Context, kind *pool, parent *slot) *slot {
	l.mu.Lock()
	s := l.grant(kind, parent)
	if s != nil {
		l.mu.Unlock()
		return s
	}
	granted, ln := make(chan *slot, 1), l.lineFor(kind, parent)
	waiter := ln.waiters.PushBack(granted)
	l.mu.Unlock()

	select {
	case s = <-granted:
		return s
	case <-ctx.Done():
	}
	l.mu.Lock()
	ln.waiters.Remove(waiter)
	l.lines = slices.DeleteFunc(l.lines, func(ln *line) bool { return ln.waiters.Len() == 0 })
	close(granted)
	l.mu.Unlock()
	l.release(<-granted) // one may have come meanwhile
	return nil
}

func (l *limiter) lineFor(kind *pool, parent *slot) *line {
	for _, ln := range l.lines {
		if ln.kind == kind && ln.parent == parent {
			return ln
		}
	}
	ln := &line{kind: kind, parent: parent}
	l.lines = append(l.lines, ln)
	return ln
}

func (l *limiter) grant(kind *pool, parent *slot) *slot {
	shared, own := parent.lendable(&l.shared), parent.lendable(kind)
	if shared == nil && l.shared.used >= l.shared.limit || own == nil && kind.used >= kind.limit {
		return nil
	}
	s := &slot{parent: parent}
	s.shared, s.own = s.occupy(&l.shared, shared), s.occupy(kind, own)
	return s
}

// lendable returns a place in p that s, or a handler around it, has not lent out.
func (s *slot) lendable(p *pool) *place {
	for ; s != nil; s = s.parent {
		for _, at := range [...]*place{s.shared, s.own} {
			if at != nil && at.pool == p && at.users[len(at.users)-1] == s {
				return at
			}
		}
	}
	return nil
}

// occupy makes s a user of the borrowed place, or of a new one if that is nil.
func (s *slot) occupy(p *pool, borrowed *place) *place {
	if borrowed == nil {
		p.used++
		borrowed = &place{pool: p}
	}
	borrowed.users = append(borrowed.users, s)
	return borrowed
}

func (s *slot) vacate(at *place) {
	if at == nil {
		return
	}
	at.users = slices.DeleteFunc(at.users, func(user *slot) bool { return user == s })
	if len(at.users) == 0 {
		at.pool.used--
	}
}

// release gives s back. A nil slot is allowed.
func (l *limiter) release(s *slot) {
	if s == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.abandonedID != "" {
		l.countAbandoned(s, -1)
	}
	s.vacate(s.shared)
	s.vacate(s.own)
	s.shared, s.own = nil, nil
	l.dispatch()
}

// abandon notes that the handler of the job id was left behind. Until it returns
// it counts against its own kind only, so that it cannot hold up the others.
func (l *limiter) abandon(s *slot, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.own == nil { // it has returned meanwhile
		return
	}
	s.abandonedID = id
	l.countAbandoned(s, 1)
	s.vacate(s.shared)
	s.shared = nil
	l.dispatch()
}

func (l *limiter) countAbandoned(s *slot, change int) {
	l.totalAbandoned.Add(int64(change))
	s.own.pool.abandoned += change
	l.abandoned[s.abandonedID] += change
	if l.abandoned[s.abandonedID] == 0 {
		delete(l.abandoned, s.abandonedID)
	}
}

// dispatch gives slots to waiters. A line that was served goes to the back.
func (l *limiter) dispatch() {
	for i := 0; i < len(l.lines); {
		ln := l.lines[i]
		s := l.grant(ln.kind, ln.parent)
		if s == nil {
			i++
			continue
		}
		ln.waiters.Remove(ln.waiters.Front()).(chan *slot) <- s
		l.lines = slices.Delete(l.lines, i, i+1)
		if ln.waiters.Len() > 0 {
			l.lines = append(l.lines, ln)
		}
	}
}

// abandonedOf returns how many handlers of the job id were left behind and still run.
func (l *limiter) abandonedOf(id string) int {
	if l.totalAbandoned.Load() == 0 {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.abandoned[id]
}

// usage returns copies of the shared pool and of a kind's.
func (l *limiter) usage(kind *pool) (shared, own pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shared, *kind
}
