package events

import (
	"context"

	"github.com/resilient/resilient/internal/eventbus/hub"
	"github.com/resilient/resilient/internal/guard"
)

// Bus carries the events of a registry's commands to listeners. Get it from
// the registry's Events method. It is safe for concurrent use.
type Bus hub.Hub[Event]

// allKinds does not compile if there are more kinds than a set can hold.
const allKinds hub.Kinds = 1<<NumKinds - 1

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
	var set hub.Kinds
	if len(kinds) == 0 {
		set = allKinds
	}
	for _, k := range kinds {
		set |= 1 << k
	}
	return (*hub.Hub[Event])(b).Listen(set, deliver)
}
