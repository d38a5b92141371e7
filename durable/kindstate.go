package durable

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// kindState is what a process keeps for a kind, whatever its types.
type kindState struct {
	name    string
	timeout time.Duration
	// decodingRunsUserCode means that a payload's type has methods for JSON, or
	// that the Spec has functions which look at the input before an attempt.
	decodingRunsUserCode bool

	pool               pool
	spreader           spreader
	woken              chan struct{} // tells the worker that a job may be due
	added              lowestKey     // of those that a KeyWatcher has reported since the last scan
	paused, pauseKnown atomic.Bool
	finished           atomic.Int64 // jobs finished here since the last pruning

	succeeded, failed, snoozed, gaveUp, takeovers atomic.Int64 // see Activity
}

func (k *kindState) state() *kindState { return k }

func (k *kindState) wake() { trySend(k.woken, struct{}{}) }

// stored notes a version of a job that this process has written, and does not work on.
func (k *kindState) stored(r *record) {
	if r.State.Finished() {
		k.finished.Add(1)
	} else if r.Owner == "" && r.Due.Sub(now()) < sweepEvery {
		k.wake()
	}
}

// kindSet holds the registered kinds.
type kindSet struct {
	mu    sync.Mutex
	kinds []handler // only appended to
}

func (s *kindSet) add(k handler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.kinds, func(h handler) bool { return h.Name() == k.Name() }) {
		return errors.New("it is registered already")
	}
	s.kinds = append(s.kinds, k)
	return nil
}

func (s *kindSet) all() []handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kinds
}

// named returns nil unless the kind is registered.
func (s *kindSet) named(name string) *kindState {
	for _, k := range s.all() {
		if k.Name() == name {
			return k.state()
		}
	}
	return nil
}
