// Package listeners holds a list that calls read without a lock, and that
// seldom changes.
package listeners

import (
	"slices"
	"sync"
	"sync/atomic"
)

// List is safe for concurrent use. The zero value is empty.
type List[T any] struct {
	items atomic.Pointer[[]*T]
	mu    sync.Mutex // orders changes
}

// All returns the items in the order they were added. The slice never changes.
func (l *List[T]) All() []*T {
	if items := l.items.Load(); items != nil {
		return *items
	}
	return nil
}

// Add appends item until remove is called, which may be more than once.
func (l *List[T]) Add(item T) (remove func()) {
	l.edit(func(all []*T) []*T { return append(all, &item) })
	return func() {
		l.edit(func(all []*T) []*T {
			return slices.DeleteFunc(all, func(other *T) bool { return other == &item })
		})
	}
}

func (l *List[T]) edit(change func([]*T) []*T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items.Store(new(change(slices.Clone(l.All()))))
}
