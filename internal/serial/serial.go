// Package serial delivers notifications in order, outside the lock under which
// they arose, without a goroutine of its own.
package serial

import "sync"

// Queue holds notifications between Push and Drain. The zero value is ready.
type Queue[T any] struct {
	mu       sync.Mutex
	items    []T
	draining bool
}

// Push adds an item. Call it under the lock that orders the items.
func (q *Queue[T]) Push(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
}

// Drain gives each item to deliver, unless another goroutine is already doing
// so; that one then delivers these too. Call it with no lock held. deliver may
// call Push and Drain.
func (q *Queue[T]) Drain(deliver func(T)) {
	item, ok := q.next(false)
	defer func() {
		if ok { // deliver did not return: the next Drain takes over
			q.mu.Lock()
			q.draining = false
			q.mu.Unlock()
		}
	}()
	for ; ok; item, ok = q.next(true) {
		deliver(item)
	}
}

func (q *Queue[T]) next(mine bool) (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.draining && !mine {
		return item, false
	}
	q.draining = len(q.items) > 0
	if !q.draining {
		q.items = nil
		return item, false
	}
	item, q.items = q.items[0], q.items[1:]
	return item, true
}
