// Package priority carries a call's priority in its context, for every layer
// that sheds calls. Users know it as bulkhead.Priority.
package priority

import "context"

// Priority decides who is shed first.
type Priority int8

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

type key struct{}

// With gives the calls made under the returned context a priority.
func With(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, key{}, min(max(p, Low), High))
}

// Of returns the priority that ctx carries.
func Of(ctx context.Context) Priority {
	p, _ := ctx.Value(key{}).(Priority)
	return p
}
