package command

import (
	"sync/atomic"

	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/internal/layers/permits"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
)

// partition is the shared state for one host or tenant.
type partition struct {
	circuit  *breaker.Breaker
	bulkhead *permits.Bulkhead
	limiter  *ratelimit.Limiter
	budget   *retrypolicy.Budget
	name     string

	// owner is nil for a partition that is never dropped. For the others, users
	// counts calls and runs; it rises from zero only under the owner's lock.
	owner      *group
	users      atomic.Int64
	list       *partitionList
	prev, next *partition
}

// retain adds a user to a partition that the caller has entered.
func (p *partition) retain() {
	if p.owner != nil {
		p.users.Add(1)
	}
}

func (p *partition) leave() {
	if p.owner != nil && p.users.Add(-1) == 0 {
		p.owner.file(p)
	}
}

// release gives back a permit, and the use of the partition that goes with it.
func (p *partition) release() {
	p.bulkhead.Release()
	p.leave()
}

// partitionList links partitions through their own fields, because a partition
// joins and leaves one on every call and container/list would allocate.
type partitionList struct{ first, last *partition }

func (l *partitionList) push(p *partition) {
	if p.list, p.prev = l, l.last; l.last == nil {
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
