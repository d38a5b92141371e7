package bulkhead

import "context"

// Priority decides who is shed first when no permit is free. It never changes
// the order of those who wait.
type Priority int8

// The priorities.
const (
	Low    Priority = iota - 1 // takes a free permit but never waits
	Normal                     // waits while the queue has room; the default
	High                       // waits in a queue twice as long
)

type priorityKey struct{}

// WithPriority gives the calls made under the returned context a priority.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, Low), High))
}

// PriorityOf returns the priority that ctx carries.
func PriorityOf(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// mayJoin reports whether a caller may wait behind queued others, in a queue
// that holds room callers of normal priority.
func (p Priority) mayJoin(queued, room int64) bool {
	if p == High {
		queued /= 2
	}
	return p != Low && queued < room
}
