package cache

import (
	"container/heap"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/clock"
)

// maxRemovals bounds the work that one call does for expired entries.
const maxRemovals = 256

// memory holds entries in an LRU that is bounded in entries and in bytes. It is
// used under the cache's lock.
type memory[T any] struct {
	lru   *simplelru.LRU[string, *item[T]]
	bytes int
	// Each item is in one of these. They are apart because a change of the TTL
	// setting moves the expiry of all in the first, and of none in the second.
	usualTTL, ownTTL expiryQueue[T]
}

// item is an entry with its bookkeeping. The entry does not change once added.
type item[T any] struct {
	entry[T]
	key   string
	size  int
	index int // in its expiryQueue
}

func newMemory[T any]() *memory[T] {
	m := new(memory[T])
	m.lru, _ = simplelru.NewLRU(1, m.onRemoved) // fails only for a size below 1
	return m
}

// onRemoved is called by the LRU for each item that leaves it.
func (m *memory[T]) onRemoved(_ string, it *item[T]) {
	m.bytes -= it.size
	heap.Remove(m.queueOf(it), it.index)
}

func (m *memory[T]) queueOf(it *item[T]) *expiryQueue[T] {
	if it.ttl == 0 {
		return &m.usualTTL
	}
	return &m.ownTTL
}

func (m *memory[T]) get(key string) *entry[T] {
	it, ok := m.lru.Get(key)
	if !ok {
		return nil
	}
	return &it.entry
}

// add stores an item whose key is absent, unless it alone is above MaxBytes.
func (m *memory[T]) add(s *Settings, it *item[T]) {
	if s.MaxBytes > 0 && it.size > s.MaxBytes {
		return
	}
	m.removeExpired(s, it.stored) // so that they go before any fresh entry does
	m.bytes += it.size
	heap.Push(m.queueOf(it), it)
	m.lru.Add(it.key, it)
	m.trim(s.MaxBytes)
}

func (m *memory[T]) remove(key string) { m.lru.Remove(key) }

func (m *memory[T]) clear() { m.lru.Purge() }

func (m *memory[T]) resize(s *Settings) {
	m.lru.Resize(s.MaxEntries)
	m.trim(s.MaxBytes)
}

func (m *memory[T]) trim(maxBytes int) {
	for maxBytes > 0 && m.bytes > maxBytes {
		m.lru.RemoveOldest()
	}
}

// removeExpired frees entries that can no longer answer, even as stale ones.
func (m *memory[T]) removeExpired(s *Settings, now time.Duration) {
	m.removeUntil(&m.usualTTL, now-clock.Add(s.TTL, s.StaleIfError))
	m.removeUntil(&m.ownTTL, now-s.StaleIfError)
}

func (m *memory[T]) removeUntil(q *expiryQueue[T], limit time.Duration) {
	for n := 0; n < maxRemovals && len(*q) > 0 && (*q)[0].order() <= limit; n++ {
		m.lru.Remove((*q)[0].key)
	}
}

// order is when the item expires, or when it was stored if it follows the setting.
func (it *item[T]) order() time.Duration { return clock.Add(it.stored, it.ttl) }

// expiryQueue is a heap whose first item expires first.
type expiryQueue[T any] []*item[T]

func (q *expiryQueue[T]) Len() int           { return len(*q) }
func (q *expiryQueue[T]) Less(i, j int) bool { return (*q)[i].order() < (*q)[j].order() }

func (q *expiryQueue[T]) Swap(i, j int) {
	items := *q
	items[i], items[j] = items[j], items[i]
	items[i].index, items[j].index = i, j
}

func (q *expiryQueue[T]) Push(x any) {
	it := x.(*item[T])
	it.index = len(*q)
	*q = append(*q, it)
}

func (q *expiryQueue[T]) Pop() any {
	last := len(*q) - 1
	it := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return it
}
