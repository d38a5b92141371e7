package bulkhead

import (
	"context"

	"github.com/resilient/resilient/internal/layers/priority"
)

// Priority decides who is shed first when no permit is free. It never changes
// the order of those who wait.
type Priority = priority.Priority

// The priorities.
const (
	Low    = priority.Low    // takes a free permit but never waits
	Normal = priority.Normal // waits while the queue has room; the default
	High   = priority.High   // waits in a queue twice as long
)

// WithPriority gives the calls made under the returned context a priority.
func WithPriority(ctx context.Context, p Priority) context.Context { return priority.With(ctx, p) }

// PriorityOf returns the priority that ctx carries.
func PriorityOf(ctx context.Context) Priority { return priority.Of(ctx) }
