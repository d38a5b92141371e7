package durable

import "slices"

// This file holds what the gate counts. The gate's lock guards all of it.

// pool is a bounded number of places.
type pool struct {
	limit, used        int
	running, abandoned int // handlers, and those of them that were left behind
}

func (p *pool) full() bool { return p.used >= p.limit }

// turnsOverSoon reports whether p has room, or most of its places are held by jobs
// that are still being claimed.
func (p *pool) turnsOverSoon() bool { return !p.full() || 2*p.running < p.limit-1 }

// place is one unit of a pool. A Do inside a handler borrows the handler's
// places, or handlers that fill a pool would wait for each other. Only the last
// of the users may lend it on.
type place struct {
	pool  *pool
	users []*ticket
}

// lendable returns a place in p that t, or a handler around it, has not lent out.
func (t *ticket) lendable(p *pool) *place {
	for ; t != nil; t = t.parent {
		for _, at := range [...]*place{t.shared, t.own} {
			if at != nil && at.pool == p && at.users[len(at.users)-1] == t {
				return at
			}
		}
	}
	return nil
}

// occupy makes t a user of the borrowed place, or of a new one if that is nil.
func (t *ticket) occupy(p *pool, borrowed *place) *place {
	if borrowed == nil {
		p.used++
		borrowed = &place{pool: p}
	}
	borrowed.users = append(borrowed.users, t)
	return borrowed
}

// leave gives up one of t's places, if it still has it.
func (t *ticket) leave(held **place) {
	at := *held
	if at == nil {
		return
	}
	*held = nil
	at.users = slices.DeleteFunc(at.users, func(user *ticket) bool { return user == t })
	if len(at.users) == 0 {
		at.pool.used--
	}
	if t.running {
		at.pool.running--
	}
}

// suspicion is how far a job keeps from other suspects: jobs whose last attempt died
// with its process. One of them may have killed it, and the others must not fail for that.
type suspicion int

const (
	unsuspected suspicion = iota
	sideBySide            // after one crash, since most crashes are no job's fault
	takesTurns            // after two; one that outlasts a lease lets the next begin
	alone                 // if another crash would end the job for good
)

func suspicionOf(crashes int, lastChance bool) suspicion {
	switch {
	case crashes == 0:
		return unsuspected
	case lastChance:
		return alone
	case crashes == 1:
		return sideBySide
	}
	return takesTurns
}

// suspects are the tickets with a suspicion.
type suspects struct {
	count int
	alone bool    // the only one must stay so
	turn  *ticket // the one whose turn it is, if any
}

// tolerate reports whether a job with that suspicion may run beside them.
func (s *suspects) tolerate(other suspicion) bool {
	switch other {
	case unsuspected:
		return true
	case alone:
		return s.count == 0
	case takesTurns:
		return !s.alone && s.turn == nil
	}
	return !s.alone
}

func (s *suspects) add(t *ticket) {
	if t.suspicion == unsuspected {
		return
	}
	s.count++
	s.alone = t.suspicion == alone
	if t.suspicion == takesTurns {
		s.turn = t
	}
}

func (s *suspects) endTurn(t *ticket) {
	if s.turn == t {
		s.turn = nil
	}
}

func (s *suspects) remove(t *ticket) {
	s.count--
	s.alone = false
	s.endTurn(t)
}
