// Package eventbus is the publishing side of an events.Bus.
package eventbus

import (
	"context"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/eventbus/hub"
)

// Bus publishes events. The zero value is ready, and it is safe for concurrent use.
type Bus hub.Hub[events.Event]

// Of returns the publishing side of b.
func Of(b *events.Bus) *Bus { return (*Bus)(b) }

// Public returns the side of b on which users listen.
func (b *Bus) Public() *events.Bus { return (*events.Bus)(b) }

func (b *Bus) hub() *hub.Hub[events.Event] { return (*hub.Hub[events.Event])(b) }

// Wants reports whether anybody listens for k. Ask before building an event: it
// costs one atomic load.
func (b *Bus) Wants(k events.Kind) bool { return b.hub().Wanted()&(1<<(k&63)) != 0 }

// WantsFinal reports whether anybody listens for a kind that ends a call.
func (b *Bus) WantsFinal() bool { return b.hub().Wanted()&(1<<(events.CallCanceled+1)-1) != 0 }

// Publish delivers e. A state change goes behind those that are queued, and may
// be delivered by another goroutine.
func (b *Bus) Publish(ctx context.Context, e events.Event) {
	if e.Kind.IsStateChange() {
		b.Queue(e)
		b.Flush()
		return
	}
	b.hub().Deliver(ctx, 1<<e.Kind, e)
}

// Queue fixes a state change's place in the order without delivering it, so it
// can be called under a lock. Call [Bus.Flush] once the lock is released.
func (b *Bus) Queue(e events.Event) {
	if b.Wants(e.Kind) {
		b.hub().Queue(1<<e.Kind, e)
	}
}

// Flush delivers the queued state changes, unless another goroutine is doing so.
func (b *Bus) Flush() { b.hub().Flush() }
