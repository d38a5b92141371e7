package adapter

import (
	"errors"
	"sync"
	"sync/atomic"
)

// maxKeys keeps names that come from requests from filling a registry, which
// would then refuse every other part of the program a new command.
const maxKeys = 1000

// ErrTooMany is Get's error for a new key once there are about 1,000.
var ErrTooMany = errors.New("too many names")

// Lazy makes a value for each key on first use. It is safe for concurrent use.
type Lazy[K comparable, V any] struct {
	// Make may run more than once for a key. Its errors are not remembered.
	Make func(K) (*V, error)

	made sync.Map
	keys atomic.Int64
}

// Get returns the value for key.
func (l *Lazy[K, V]) Get(key K) (*V, error) {
	if v, ok := l.made.Load(key); ok {
		return v.(*V), nil
	}
	if l.keys.Load() >= maxKeys {
		return nil, ErrTooMany
	}
	fresh, err := l.Make(key)
	if err != nil {
		return nil, err
	}
	v, known := l.made.LoadOrStore(key, fresh)
	if !known {
		l.keys.Add(1)
	}
	return v.(*V), nil
}
