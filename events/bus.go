package events

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/serial"
)

// Bus carries events to listeners. Get that of a registry's commands from its Events
// method. The zero Bus is ready, and it is safe for concurrent use.
type Bus struct {
	wanted    atomic.Uint64 // the kindSet that has a listener
	listeners listeners.List[listener]
	changes   serial.Queue[Event]
	mu        sync.Mutex // orders changes to wanted
}

type listener struct {
	kinds   kindSet
	deliver func(context.Context, Event)
}

// kindSet has one bit for each kind.
type kindSet uint64

// allKinds does not compile if there are more kinds than a set can hold.
const allKinds kindSet = 1<<NumKinds - 1

const (
	finalKinds   kindSet = 1<<CallSucceeded | 1<<CallDegraded | 1<<CallFailed | 1<<CallCanceled | 1<<CallPutOff
	stateChanges kindSet = allKinds &^ (1<<CircuitOpened - 1) &^ finalKinds
)

// Observe calls fn for each event of the given kinds, or of all if none is
// given, until stop is called. fn runs in the call, with its context and no
// lock held: it may use the command, and its time adds to the call's. It runs
// concurrently for different calls, and may still be running when stop returns.
// Its panics are logged and contained.
func (b *Bus) Observe(fn func(context.Context, Event), kinds ...Kind) (stop func()) {
	var g guard.Guard
	return b.listen(kinds, func(ctx context.Context, e Event) {
		g.Contain("an observer", func() { fn(ctx, e) })
	})
}

func (b *Bus) listen(kinds []Kind, deliver func(context.Context, Event)) (stop func()) {
	var set kindSet
	if len(kinds) == 0 {
		set = allKinds
	}
	for _, k := range kinds {
		set |= 1 << k
	}
	remove := b.listeners.Add(listener{set, deliver})
	b.updateWanted()
	return func() {
		remove()
		b.updateWanted()
	}
}

func (b *Bus) updateWanted() {
	b.mu.Lock()
	defer b.mu.Unlock()
	var wanted kindSet
	for _, l := range b.listeners.All() {
		wanted |= l.kinds
	}
	b.wanted.Store(uint64(wanted))
}

// Wants reports whether anybody listens for k. Ask before building an event: it
// costs one atomic load.
func (b *Bus) Wants(k Kind) bool { return b.wanted.Load()&(1<<(k&63)) != 0 }

// WantsFinal reports whether anybody listens for a kind that ends a call.
func (b *Bus) WantsFinal() bool { return kindSet(b.wanted.Load())&finalKinds != 0 }

// Publish delivers e. A state change goes behind those that are queued, and may
// be delivered by another goroutine.
func (b *Bus) Publish(ctx context.Context, e Event) {
	if e.Kind.IsStateChange() {
		b.Queue(e)
		b.Flush()
		return
	}
	b.deliver(ctx, e)
}

// Queue fixes a state change's place in the order without delivering it, so it
// can be called under a lock. Call [Bus.Flush] once the lock is released.
func (b *Bus) Queue(e Event) {
	if b.Wants(e.Kind) {
		b.changes.Push(e)
	}
}

// Flush delivers the queued state changes, unless another goroutine is doing so.
func (b *Bus) Flush() { b.changes.Drain(func(e Event) { b.deliver(context.Background(), e) }) }

func (b *Bus) deliver(ctx context.Context, e Event) {
	for _, l := range b.listeners.All() {
		if l.kinds&(1<<e.Kind) != 0 {
			l.deliver(ctx, e)
		}
	}
}
