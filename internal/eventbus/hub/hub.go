// Package hub holds the listeners of an event bus. It does not know what an
// event is, so that both sides of the bus can be built on it: events.Bus, where
// users listen, and eventbus.Bus, where commands publish.
package hub

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/serial"
)

// Kinds is a set of event kinds, with one bit for each.
type Kinds uint64

// Hub delivers events of type E. The zero value is ready, and it is safe for
// concurrent use.
type Hub[E any] struct {
	wanted    atomic.Uint64 // the Kinds that have a listener
	listeners listeners.List[listener[E]]
	queue     serial.Queue[queued[E]]
	mu        sync.Mutex // orders changes to wanted
}

type listener[E any] struct {
	kinds   Kinds
	deliver func(context.Context, E)
}

type queued[E any] struct {
	kind  Kinds
	event E
}

// Listen calls deliver for each event of the given kinds until stop is called.
func (h *Hub[E]) Listen(kinds Kinds, deliver func(context.Context, E)) (stop func()) {
	remove := h.listeners.Add(listener[E]{kinds, deliver})
	h.updateWanted()
	return func() {
		remove()
		h.updateWanted()
	}
}

func (h *Hub[E]) updateWanted() {
	h.mu.Lock()
	defer h.mu.Unlock()
	var wanted Kinds
	for _, l := range h.listeners.All() {
		wanted |= l.kinds
	}
	h.wanted.Store(uint64(wanted))
}

// Wanted returns the kinds that have a listener.
func (h *Hub[E]) Wanted() Kinds { return Kinds(h.wanted.Load()) }

// Deliver gives e to the listeners for its kind.
func (h *Hub[E]) Deliver(ctx context.Context, kind Kinds, e E) {
	for _, l := range h.listeners.All() {
		if l.kinds&kind != 0 {
			l.deliver(ctx, e)
		}
	}
}

// Queue keeps e for the next Flush.
func (h *Hub[E]) Queue(kind Kinds, e E) { h.queue.Push(queued[E]{kind, e}) }

// Flush delivers the queued events in order, unless another goroutine is doing so.
func (h *Hub[E]) Flush() {
	h.queue.Drain(func(q queued[E]) { h.Deliver(context.Background(), q.kind, q.event) })
}
