// Package partition holds what a group's commands share for each host, tenant or
// endpoint, in a set of bounded size.
package partition

import (
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/retrypolicy"
)

// Partition is the shared state for one host, tenant or endpoint.
type Partition struct {
	Name     string
	Circuit  *circuit.Breaker
	Bulkhead *bulkhead.Bulkhead
	Budget   retrypolicy.Budget
	Races    hedge.Host

	owner *Set         // nil for a partition that is never dropped
	users atomic.Int64 // calls and runs; it rises from zero only under the owner's lock

	// While it is idle, under the owner's lock:
	idleSince  time.Duration
	list       *list
	prev, next *Partition
}

// Observer hears of the changes in a set's partitions.
type Observer interface {
	CircuitChanged(partition string, t circuit.Transition)
	LimitChanged(partition string, c bulkhead.Change)
}

// newPartition needs the lock. The set's settings are valid, so no layer refuses them.
func (s *Set) newPartition(name string) *Partition {
	p := &Partition{Name: name}
	_ = p.Budget.Configure(s.settings.Retry)
	p.Bulkhead, _ = bulkhead.NewWith(s.settings.Bulkhead, bulkhead.Options{
		Epoch:    s.clock.Epoch(),
		OnChange: func(c bulkhead.Change) { s.observer.LimitChanged(name, c) },
	})
	p.Circuit, _ = circuit.New(circuit.DefaultSettings(), circuit.Options{
		Epoch:        s.clock.Epoch(),
		OnTransition: func(t circuit.Transition) { s.observer.CircuitChanged(name, t) },
	})
	_ = p.Circuit.Configure(s.settings.Circuit)
	return p
}

func (p *Partition) configure(s *config.Settings) {
	_ = p.Circuit.Configure(s.Circuit)
	_ = p.Bulkhead.Configure(s.Bulkhead)
	_ = p.Budget.Configure(s.Retry)
}

// Retain adds a user to a partition that the caller has entered.
func (p *Partition) Retain() {
	if p.owner != nil {
		p.users.Add(1)
	}
}

// Leave undoes one Enter or Retain.
func (p *Partition) Leave() {
	if p.owner != nil {
		p.owner.leave(p)
	}
}

// list links partitions through their own fields, because a partition joins and
// leaves one on every call and container/list would allocate.
type list struct{ first, last *Partition }

func (l *list) push(p *Partition) {
	p.list, p.prev = l, l.last
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

func (p *Partition) unlist() {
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
