package cache_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// These tests share a store that has only Get, Set and Delete between two caches.

func eachInvalidation(t *testing.T, test func(t *testing.T, invalidate func(*rig))) {
	for name, invalidate := range map[string]func(*rig){
		"one key":  func(r *rig) { r.Invalidate(context.Background(), "k") },
		"all keys": func(r *rig) { r.InvalidateAll() },
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, invalidate) }) })
	}
}

func TestRunInFlightIsNotStoredAfterAnotherReplicasInvalidation(t *testing.T) {
	eachInvalidation(t, func(t *testing.T, invalidate func(*rig)) {
		s := &store{before: healthy}
		a, b := newRig(t, s, 10), newRig(t, s, 10)
		_, _ = a.Do(t.Context(), "k", func(context.Context) (int, error) {
			time.Sleep(time.Millisecond)
			invalidate(b)
			time.Sleep(time.Millisecond)
			return 1, nil
		})
		_, written := s.entries.Load("k")
		assert.False(t, written)
		assert.Equal(t, []int{2, 2}, []int{a.fetch("k", 2), b.fetch("k", 3)})
	})
}

func TestSetThatAnotherReplicasInvalidationOvertakesIsUndone(t *testing.T) {
	eachInvalidation(t, func(t *testing.T, invalidate func(*rig)) {
		s := new(store)
		a, b := newRig(t, s, 10), newRig(t, s, 10)
		var sets atomic.Int64
		s.before = func(op string) error {
			if op == "set" && sets.Add(1) == 1 {
				time.Sleep(time.Millisecond)
				invalidate(b)
			}
			return nil
		}
		a.fetch("k", 1)
		time.Sleep(time.Millisecond)
		assert.Equal(t, []int{2, 2}, []int{b.fetch("k", 2), a.fetch("k", 3)})
	})
}

func TestInvalidationReachesAReplicaThatHasHits(t *testing.T) {
	eachInvalidation(t, func(t *testing.T, invalidate func(*rig)) {
		s := &store{before: healthy}
		a, b := newRig(t, s, 10), newRig(t, s, 10)
		assert.Equal(t, []int{1, 1}, []int{a.fetch("k", 1), a.fetch("k", 2)})
		time.Sleep(time.Millisecond)
		invalidate(b)
		time.Sleep(time.Second)
		assert.Equal(t, -1, a.fetch("k", -1), "not even as a stale entry")
		assert.Equal(t, -1, newRig(t, s, 10).fetch("k", -1), "nor in a replica that starts later")
	})
}

func TestInvalidationDuringAnOutageIsDeliveredAfterIt(t *testing.T) {
	for _, others := range []int{0, 20} { // 20 are more than the cache can remember
		eachInvalidation(t, func(t *testing.T, invalidate func(*rig)) {
			var down atomic.Bool
			s := &store{before: func(string) error { return map[bool]error{true: errDown}[down.Load()] }}
			a, b := newRig(t, s, 10), newRig(t, s, 10)
			a.fetch("k", 1)
			synctest.Wait()
			down.Store(true)
			invalidate(b)
			for i := range others {
				b.Invalidate(t.Context(), fmt.Sprint(i))
			}
			time.Sleep(10 * time.Second)
			down.Store(false)
			time.Sleep(time.Second)
			assert.Equal(t, 2, a.fetch("k", 2))
		})
	}
}

func TestUndeliveredInvalidationIsGivenUpOnceEntriesHaveExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		newRig(t, &store{before: func(string) error { asked.Add(1); return errDown }}, 10).Invalidate(t.Context(), "k")
		time.Sleep(3 * time.Minute)
		asked.Store(0)
		time.Sleep(time.Hour)
		assert.Zero(t, asked.Load())
	})
}

func TestHungStoreIsNotAskedUntilItAnswers(t *testing.T) {
	for _, hangs := range []map[string]bool{{"get": true, "set": true, "delete": true}, {"set": true, "delete": true}} {
		synctest.Test(t, func(t *testing.T) {
			var hung atomic.Int64
			back := time.Now().Add(10 * time.Second)
			r := newRig(t, &store{before: func(op string) error {
				if hangs[op] && time.Now().Before(back) {
					hung.Add(1)
					time.Sleep(time.Until(back))
				}
				return nil
			}}, 1000)
			delayed := 0
			for i := 0; time.Now().Before(back); i++ {
				began := time.Now()
				r.fetch(fmt.Sprint(i), i)
				r.Invalidate(t.Context(), "other")
				if time.Since(began) > 0 {
					delayed++
				}
				time.Sleep(10 * time.Millisecond)
			}
			assert.LessOrEqual(t, delayed, 2)
			assert.Less(t, hung.Load(), int64(70), "of about 3000 operations")

			time.Sleep(time.Second)
			r.fetch("probe", 0)
			synctest.Wait()
			assert.Equal(t, []int{1, 1}, []int{r.fetch("k", 1), r.fetch("k", 2)})
		})
	}
}

func TestAKeyCannotPassForAMarker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &store{before: healthy}, 10)
		r.InvalidateAll()
		r.fetch("k", 1)
		time.Sleep(time.Second)
		assert.Equal(t, 7, r.fetch("%invalidated-all/", 7))
		time.Sleep(time.Second)
		assert.Equal(t, 1, r.fetch("k", 2))
	})
}
