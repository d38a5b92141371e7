package adapter

import "sync"

// Lazy makes a value for each key on first use. It is safe for concurrent use.
type Lazy[K comparable, V any] struct {
	// Make may run more than once for a key. Its errors are not remembered.
	Make func(K) (*V, error)

	made sync.Map
}

// Get returns the value for key.
func (l *Lazy[K, V]) Get(key K) (*V, error) {
	if v, ok := l.made.Load(key); ok {
		return v.(*V), nil
	}
	fresh, err := l.Make(key)
	if err != nil {
		return nil, err
	}
	v, _ := l.made.LoadOrStore(key, fresh)
	return v.(*V), nil
}
