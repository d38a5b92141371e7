package durable

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// gate admits attempts: no handler runs without its ticket. A ticket has a place in
// the pool that all kinds share, one in the pool of its own kind, and the distance
// from other jobs that its suspicion asks for. It gets all three at once, so that
// nobody holds one while waiting for another.
//
// Invariant: whenever mu is free, no waiter could be given a ticket.
type gate struct {
	mu        sync.Mutex
	shared    pool
	suspects  suspects
	lines     []*line        // served in turn, so that no kind starves another
	abandoned map[string]int // handlers that were left behind and still run, by job id

	longestTurn time.Duration
}

// request is what an attempt needs.
type request struct {
	kind      *pool
	parent    *ticket // of the handler inside which Do was called, if any
	suspicion suspicion
}

// ticket is a request that has been granted. The gate's lock guards the other fields.
type ticket struct {
	request
	shared, own *place
	running     bool // its handler has been called
	abandonedID string
}

// line holds the waiters with the same request, oldest first, as channels of tickets.
type line struct {
	request
	waiters list.List
}

func newGate(concurrency int, longestTurn time.Duration) *gate {
	return &gate{shared: pool{limit: concurrency}, abandoned: map[string]int{}, longestTurn: longestTurn}
}

// admit waits for a ticket. It returns nil if ctx ends first.
func (g *gate) admit(ctx context.Context, r request) *ticket {
	g.mu.Lock()
	if t := g.grant(r); t != nil {
		g.mu.Unlock()
		return t
	}
	return g.unlockAndWait(ctx, r)
}

// patience is about the time of a commit.
const patience = 20 * time.Millisecond

// admitSoon is admit for a job that is yet to be stored, whose caller must not be
// kept waiting for other jobs. It waits only briefly, and only while the places are
// held for commits and not by handlers: a ticket then saves a commit and two reads.
func (g *gate) admitSoon(ctx context.Context, r request) *ticket {
	g.mu.Lock()
	t := g.grant(r)
	if t != nil || !g.shared.turnsOverSoon() || !r.kind.turnsOverSoon() || g.lineFor(r).waiters.Len() >= r.kind.limit {
		g.mu.Unlock()
		return t
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return g.unlockAndWait(ctx, r)
}

func (g *gate) unlockAndWait(ctx context.Context, r request) *ticket {
	granted, ln := make(chan *ticket, 1), g.lineFor(r)
	waiter := ln.waiters.PushBack(granted)
	g.mu.Unlock()
	select {
	case t := <-granted:
		return t
	case <-ctx.Done():
	}
	g.mu.Lock()
	ln.waiters.Remove(waiter)
	g.lines = slices.DeleteFunc(g.lines, func(ln *line) bool { return ln.waiters.Len() == 0 })
	close(granted)
	g.mu.Unlock()
	g.release(<-granted) // one may have come meanwhile
	return nil
}

// lineFor adds a line if there is none. The caller must then join it.
func (g *gate) lineFor(r request) *line {
	for _, ln := range g.lines {
		if ln.request == r {
			return ln
		}
	}
	ln := &line{request: r}
	g.lines = append(g.lines, ln)
	return ln
}

// grant returns nil if there is no room.
func (g *gate) grant(r request) *ticket {
	shared, own := r.parent.lendable(&g.shared), r.parent.lendable(r.kind)
	if shared == nil && g.shared.full() || own == nil && r.kind.full() || !g.suspects.tolerate(r.suspicion) {
		return nil
	}
	t := &ticket{request: r}
	t.shared, t.own = t.occupy(&g.shared, shared), t.occupy(r.kind, own)
	g.suspects.add(t)
	if r.suspicion == takesTurns {
		time.AfterFunc(g.longestTurn, func() { g.change(func() { g.suspects.endTurn(t) }) })
	}
	return t
}

// change calls fn, which may make room, and then serves the waiters. A line that
// was served goes to the back.
func (g *gate) change(fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	fn()
	for i := 0; i < len(g.lines); {
		ln := g.lines[i]
		t := g.grant(ln.request)
		if t == nil {
			i++
			continue
		}
		ln.waiters.Remove(ln.waiters.Front()).(chan *ticket) <- t
		g.lines = slices.Delete(g.lines, i, i+1)
		if ln.waiters.Len() > 0 {
			g.lines = append(g.lines, ln)
		}
	}
}

// start notes that t's handler is about to be called. It returns how many earlier
// handlers of the job id were left behind and still run.
func (g *gate) start(t *ticket, id string) (abandoned int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.running = true
	g.shared.running++
	t.kind.running++
	return g.abandoned[id]
}

// vacate gives t's places back, when its handler has returned.
func (g *gate) vacate(t *ticket) {
	g.change(func() {
		if t.abandonedID != "" {
			g.countAbandoned(t, -1)
		}
		t.leave(&t.shared)
		t.leave(&t.own)
	})
}

// acquit lets other suspects near, when t's outcome is stored and no crash can be blamed on it.
func (g *gate) acquit(t *ticket) {
	if t.suspicion != unsuspected {
		g.change(func() { g.suspects.remove(t) })
	}
}

// release gives back a ticket that was not used. Nil is allowed.
func (g *gate) release(t *ticket) {
	if t != nil {
		g.vacate(t)
		g.acquit(t)
	}
}

// abandon notes that the handler of the job id was left behind. Until it returns
// it counts against its own kind only, so that it cannot hold up the others.
func (g *gate) abandon(t *ticket, id string) {
	g.change(func() {
		if t.own != nil { // or else it has returned meanwhile
			t.abandonedID = id
			g.countAbandoned(t, 1)
			t.leave(&t.shared)
		}
	})
}

func (g *gate) countAbandoned(t *ticket, change int) {
	t.kind.abandoned += change
	g.abandoned[t.abandonedID] += change
	if g.abandoned[t.abandonedID] == 0 {
		delete(g.abandoned, t.abandonedID)
	}
}

// abandonedOf returns how many handlers of the job id were left behind and still run.
func (g *gate) abandonedOf(id string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.abandoned[id]
}

// usage returns a copy of a kind's pool.
func (g *gate) usage(kind *pool) pool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return *kind
}
