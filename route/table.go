package route

import "sync/atomic"

// A key belongs to one set of a few places. Sets come in pages, which are made on first use.
const (
	pageBits = 6
	setBits  = 3
	places   = 8
)

type (
	set  [places]atomic.Pointer[History]
	page [1 << setBits]set
)

// Table has the [History] of up to 4,096 routes, whatever their keys are. It takes no
// lock, and is safe for concurrent use. The zero Table is empty.
//
// Where a new route finds no room, it replaces one that has succeeded at most once, or
// else the one whose latest success is oldest. So keys that never come back, such as
// those with an id in them, replace each other and not the routes that are in use.
type Table struct {
	pages [1 << pageBits]atomic.Pointer[page]
}

// Find returns the history of the route with this key, which is empty for a new one.
func (t *Table) Find(key uint64) *History {
	s := t.setOf(key)
	for {
		for i := range s {
			if h := s[i].Load(); h != nil && h.key == key {
				return h
			}
		}
		place, old := s.leastUseful()
		if h := (&History{key: key}); place.CompareAndSwap(old, h) {
			return h
		}
	}
}

func (t *Table) setOf(key uint64) *set {
	const golden = 0x9e3779b97f4a7c15 // spreads keys that are no hashes over the top bits
	index := key * golden >> (64 - pageBits - setBits)
	p := &t.pages[index>>setBits]
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(page))
	}
	return &p.Load()[index%(1<<setBits)]
}

// leastUseful returns a free place, or else that of the route to forget.
func (s *set) leastUseful() (place *atomic.Pointer[History], held *History) {
	for i := range s {
		h := s[i].Load()
		if h == nil {
			return &s[i], nil
		}
		if held == nil || h.lessUsefulThan(held) {
			place, held = &s[i], h
		}
	}
	return place, held
}

func (h *History) lessUsefulThan(other *History) bool {
	if recurs := h.Successes() > 1; recurs != (other.Successes() > 1) {
		return !recurs
	}
	return h.Front() < other.Front()
}
