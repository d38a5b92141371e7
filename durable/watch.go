package durable

import (
	"context"
	"strings"
	"sync"
)

// KeyWatcher is a [Store] that says where in the index keys were added. A store
// with transactions needs it: a job appears when its [Tx] commits, which may be
// long after it became due, in a part of the index that workers have passed.
type KeyWatcher interface {
	Store
	// WatchKeys is [Store.Watch], but gives added a text that begins with one of the
	// prefixes, and is not above the keys that were added under it.
	WatchKeys(ctx context.Context, prefixes []string, added func(lowest string))
}

// watchKinds wakes the kinds when the store adds waiting jobs, until ctx ends.
func watchKinds(ctx context.Context, store Store, kinds []handler) {
	var prefixes []string
	for _, k := range kinds {
		prefixes = append(prefixes, k.Name()+waitingSection)
	}
	watcher, ok := store.(KeyWatcher)
	if !ok {
		store.Watch(ctx, prefixes, func() {
			for _, k := range kinds {
				k.state().wake()
			}
		})
		return
	}
	watcher.WatchKeys(ctx, prefixes, func(lowest string) {
		for i, k := range kinds {
			if strings.HasPrefix(lowest, prefixes[i]) {
				k.state().added.note(lowest)
				k.state().wake()
			}
		}
	})
}

// lowestKey remembers the lowest of the keys that it is given.
type lowestKey struct {
	mu  sync.Mutex
	key string // empty if there is none
}

func (l *lowestKey) note(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.key == "" || key < l.key {
		l.key = key
	}
}

// takeIfBelow forgets the key, and returns the lower of it and other.
func (l *lowestKey) takeIfBelow(other string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := l.key
	l.key = ""
	if key == "" {
		return other
	}
	return min(key, other)
}
