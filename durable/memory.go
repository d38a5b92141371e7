package durable

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// MemoryStore is a [Store] that ends with the process, for tests and for jobs
// that need not survive it. Several queues may share one. It has no goroutine,
// and works inside testing/synctest.
type MemoryStore struct {
	mu        sync.Mutex
	revision  int64
	records   map[string]Record
	ids, keys sortedSet
	totals    map[string]int // of keys, by section
	sessions  map[string]memorySession
	watchers  map[chan struct{}][]string
}

type memorySession struct {
	ttl     time.Duration
	expires time.Time
}

// NewMemoryStore returns an empty store.
func NewMemoryStore() *MemoryStore {
	return &MemoryStore{
		records:  map[string]Record{},
		totals:   map[string]int{},
		sessions: map[string]memorySession{},
		watchers: map[chan struct{}][]string{},
	}
}

// Close does nothing. It lets the store stand in for one that needs closing.
func (m *MemoryStore) Close() error { return nil }

// locked calls fn under the lock, unless ctx has ended.
func (m *MemoryStore) locked(ctx context.Context, fn func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fn()
	return nil
}

func (m *MemoryStore) get(id string) Record {
	r := m.records[id]
	return Record{r.Revision, slices.Clone(r.Data)}
}

// Get implements [Store].
func (m *MemoryStore) Get(ctx context.Context, ids []string) ([]Record, error) {
	records := make([]Record, len(ids))
	return records, m.locked(ctx, func() {
		for i, id := range ids {
			records[i] = m.get(id)
		}
	})
}

// Commit implements [Store].
func (m *MemoryStore) Commit(ctx context.Context, writes []Write) ([]Outcome, error) {
	outcomes := make([]Outcome, len(writes))
	return outcomes, m.locked(ctx, func() {
		for i, w := range writes {
			outcomes[i] = m.apply(w)
		}
	})
}

func (m *MemoryStore) apply(w Write) Outcome {
	if m.records[w.ID].Revision != w.Revision {
		return Outcome{Record: m.get(w.ID)}
	}
	if w.Revision != 0 {
		m.keys.remove(w.OldKey)
		m.totals[Section(w.OldKey)]--
	}
	if w.Data == nil {
		delete(m.records, w.ID)
		m.ids.remove(w.ID)
		return Outcome{Applied: true}
	}
	m.revision++
	m.records[w.ID] = Record{m.revision, slices.Clone(w.Data)}
	m.ids.add(w.ID)
	m.keys.add(w.Key)
	m.totals[Section(w.Key)]++
	for woken, prefixes := range m.watchers {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(w.Key, p) }) {
			trySend(woken, struct{}{})
		}
	}
	return Outcome{Applied: true, Record: Record{Revision: m.revision}}
}

// IDs implements [Store].
func (m *MemoryStore) IDs(ctx context.Context, from string, limit int) ([]string, error) {
	return m.first(ctx, &m.ids, from, lastKey, limit)
}

// Scan implements [Store].
func (m *MemoryStore) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	return m.first(ctx, &m.keys, from, to, limit)
}

func (m *MemoryStore) first(ctx context.Context, set *sortedSet, from, to string, limit int) (found []string, err error) {
	err = m.locked(ctx, func() {
		for s := range set.between(from, to) {
			found = append(found, s)
			if len(found) == limit {
				return
			}
		}
	})
	return found, err
}

// Count implements [Store].
func (m *MemoryStore) Count(ctx context.Context, from, to string) (n int, err error) {
	err = m.locked(ctx, func() {
		for range m.keys.between(from, to) {
			n++
		}
	})
	return n, err
}

// Totals implements [Store].
func (m *MemoryStore) Totals(ctx context.Context) (totals map[string]int, err error) {
	err = m.locked(ctx, func() {
		maps.DeleteFunc(m.totals, func(_ string, n int) bool { return n == 0 })
		totals = maps.Clone(m.totals)
	})
	return totals, err
}

// Watch implements [Store].
func (m *MemoryStore) Watch(ctx context.Context, prefixes []string, wake func()) {
	woken := make(chan struct{}, 1)
	m.mu.Lock()
	m.watchers[woken] = prefixes
	m.mu.Unlock()
	for {
		select {
		case <-woken:
			wake()
		case <-ctx.Done():
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.watchers, woken)
			return
		}
	}
}

// OpenSession implements [Store].
func (m *MemoryStore) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	id := rand.Text()
	return id, m.locked(ctx, func() { m.sessions[id] = memorySession{ttl, time.Now().Add(ttl)} })
}

// RenewSession implements [Store].
func (m *MemoryStore) RenewSession(ctx context.Context, id string) error {
	lost := ErrSessionLost
	err := m.locked(ctx, func() {
		if s := m.sessions[id]; time.Until(s.expires) > 0 {
			m.sessions[id], lost = memorySession{s.ttl, time.Now().Add(s.ttl)}, nil
		}
	})
	return cmp.Or(err, lost)
}

// CloseSession implements [Store].
func (m *MemoryStore) CloseSession(ctx context.Context, id string) error {
	return m.locked(ctx, func() { delete(m.sessions, id) })
}

// Sessions implements [Store].
func (m *MemoryStore) Sessions(ctx context.Context) (ids []string, err error) {
	err = m.locked(ctx, func() {
		maps.DeleteFunc(m.sessions, func(_ string, s memorySession) bool { return time.Until(s.expires) <= 0 })
		ids = slices.Collect(maps.Keys(m.sessions))
	})
	return ids, err
}
