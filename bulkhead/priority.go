package bulkhead

import (
	"context"

	"github.com/resilient/resilient/internal/priority"
)

// Priority decides who is shed first when no permit is free. It never changes
// the order of those who wait.
type Priority int8

// The priorities.
const (
	Low    Priority = iota - 1 // is shed first
	Normal                     // the default
	High                       // is shed last
)

// WithPriority gives the calls made under the returned context a priority.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return priority.With(ctx, priority.Priority(p))
}

// PriorityOf returns the priority that ctx carries.
func PriorityOf(ctx context.Context) Priority { return Priority(priority.Of(ctx)) }
