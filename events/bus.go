package events

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/serial"
)

// Bus carries events to listeners. The zero value is ready, and it is safe for
// concurrent use.
type Bus struct {
	wanted    atomic.Uint64 // a bit for each kind that has a listener
	listeners listeners.List[listener]
	changes   serial.Queue[Event]
	mu        sync.Mutex // orders changes to wanted
}

type listener struct {
	kinds   uint64
	deliver func(context.Context, Event)
}

// Observe calls fn for each event of the given kinds, or of all if none is
// given, until stop is called. fn runs in the call, with its context and no
// lock held: it may use the command, and its time adds to the call's. It runs
// concurrently for different calls, and may still be running when stop returns.
// Its panics are logged and contained.
func (b *Bus) Observe(fn func(context.Context, Event), kinds ...Kind) (stop func()) {
	return b.listen(kinds, func(ctx context.Context, e Event) {
		guard.Contain("an observer", func() { fn(ctx, e) })
	})
}

func (b *Bus) listen(kinds []Kind, deliver func(context.Context, Event)) (stop func()) {
	l := listener{deliver: deliver}
	if len(kinds) == 0 {
		l.kinds = 1<<NumKinds - 1
	}
	for _, k := range kinds {
		l.kinds |= 1 << k
	}
	remove := b.listeners.Add(l)
	b.gatherWanted()
	return func() {
		remove()
		b.gatherWanted()
	}
}

func (b *Bus) gatherWanted() {
	b.mu.Lock()
	defer b.mu.Unlock()
	var wanted uint64
	for _, l := range b.listeners.All() {
		wanted |= l.kinds
	}
	b.wanted.Store(wanted)
}

// Wants reports whether anybody listens for k. Ask before building an event.
func (b *Bus) Wants(k Kind) bool { return b.wanted.Load()&(1<<(k&63)) != 0 }

// WantsFinal reports whether anybody listens for a kind that ends a call.
func (b *Bus) WantsFinal() bool { return b.wanted.Load()&(1<<(CallCanceled+1)-1) != 0 }

// Publish delivers e. A state change goes behind those that are queued, and may
// be delivered by another goroutine.
func (b *Bus) Publish(ctx context.Context, e Event) {
	if e.Kind.IsStateChange() {
		b.Queue(e)
		b.Flush()
	} else {
		b.deliver(ctx, e)
	}
}

// Queue fixes a state change's place in the order without delivering it, so it
// can be called under a lock. Call [Bus.Flush] once the lock is released.
func (b *Bus) Queue(e Event) {
	if b.Wants(e.Kind) {
		b.changes.Push(e)
	}
}

// Flush delivers the queued state changes, unless another goroutine is doing so.
func (b *Bus) Flush() {
	b.changes.Drain(func(e Event) { b.deliver(context.Background(), e) })
}

func (b *Bus) deliver(ctx context.Context, e Event) {
	for _, l := range b.listeners.All() {
		if l.kinds&(1<<e.Kind) != 0 {
			l.deliver(ctx, e)
		}
	}
}
