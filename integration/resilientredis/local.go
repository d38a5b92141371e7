package resilientredis

import (
	"hash/maphash"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/cache"
)

// localTier has copies of a store's entries. A nil one holds nothing.
type localTier[T any] struct {
	seed maphash.Seed

	mu      sync.Mutex
	entries *simplelru.LRU[string, cache.Entry[T]]
	// removals counts them by the hash of the key. An invalidation can be heard
	// before the reply to an earlier read, which must then not be kept.
	removals [256]uint64
}

func newLocalTier[T any](size int) *localTier[T] {
	l := &localTier[T]{seed: maphash.MakeSeed()}
	l.entries, _ = simplelru.NewLRU[string, cache.Entry[T]](size, nil) // fails only for a size below 1
	return l
}

func (l *localTier[T]) removalsOf(key string) *uint64 {
	return &l.removals[maphash.String(l.seed, key)%uint64(len(l.removals))]
}

func (l *localTier[T]) get(key string) (cache.Entry[T], bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries.Get(key)
}

// heard is called before a read, for add.
func (l *localTier[T]) heard(key string) uint64 {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return *l.removalsOf(key)
}

// add keeps e, unless key may have been removed since the call of heard.
func (l *localTier[T]) add(key string, e cache.Entry[T], heard uint64) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if *l.removalsOf(key) == heard {
		l.entries.Add(key, e)
	}
}

func (l *localTier[T]) remove(key string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	*l.removalsOf(key)++
	l.entries.Remove(key)
}

func (l *localTier[T]) clear() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.removals {
		l.removals[i]++
	}
	l.entries.Purge()
}
