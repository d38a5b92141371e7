package cache

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

const (
	// maxAbandoned bounds the goroutines that a hung store can hold.
	maxAbandoned = 256
	// hungAfter is how many slow failures in a row make a store count as hung.
	hungAfter = 3
	// probeInterval is the time between two requests to a store that has failed.
	probeInterval = 500 * time.Millisecond
)

var (
	errStoreHung = errors.New("not asked, because it has stopped answering in time")
	errAbandoned = errors.New("too many earlier operations have not returned")
)

// requests runs a Store's operations under a time limit, and keeps callers from
// waiting for a store that hangs.
type requests[T any] struct {
	cache     *Cache[T]
	runner    attempt.Runner[request[T]]
	abandoned atomic.Int64
	// They are apart because a store may serve reads while its writes hang, as
	// Redis does during a failover.
	reads, writes health
}

// A step is one operation on the store. It leaves its results in the request.
type step[T any] func(context.Context, *request[T]) error

type request[T any] struct {
	do      step[T]
	entry   Entry[T]
	version string
	found   bool
	err     error
}

// health is what recent requests of one kind say of the store.
type health struct {
	slowFailures atomic.Int64 // in a row
	nextProbe    atomic.Int64
}

func (h *health) isHung() bool { return h.slowFailures.Load() >= hungAfter }

// claimProbe reports whether the caller is the one to try the store again.
func (h *health) claimProbe(now time.Duration) bool {
	due := h.nextProbe.Load()
	return int64(now) >= due && h.nextProbe.CompareAndSwap(due, int64(now+probeInterval))
}

func (rs *requests[T]) init(c *Cache[T]) {
	rs.cache, rs.runner.Clock = c, c.clock
	rs.runner.Late = func(*request[T]) { rs.abandoned.Add(-1) }
	rs.runner.Work = func(q *request[T], ctx *attempt.Context) {
		c.guard.Run("a cache store", func() { q.err = q.do(ctx, q) }, func(e *guard.PanicError) {
			if e != nil {
				q.err = e
			}
		})
	}
}

// run returns the request and whether it succeeded. While the store hangs it
// fails at once, and now and then a request goes on in the background as a probe.
func (rs *requests[T]) run(ctx context.Context, h *health, name string, do step[T]) (request[T], bool) {
	q := request[T]{err: errStoreHung}
	switch {
	case !h.isHung():
		q = rs.send(ctx, h, do)
	case h.claimProbe(rs.cache.clock.Now()):
		go rs.send(context.WithoutCancel(ctx), h, do)
	}
	if q.err != nil {
		rs.report(ctx, name, q.err)
	}
	return q, q.err == nil
}

// send makes the request whatever the store's health, and records how it went.
func (rs *requests[T]) send(ctx context.Context, h *health, do step[T]) request[T] {
	if rs.abandoned.Load() >= maxAbandoned {
		return request[T]{err: errAbandoned}
	}
	q, now, limit := request[T]{do: do}, rs.cache.clock.Now(), rs.cache.settings.Load().StoreTimeout
	run, ended, returned := rs.runner.Do(ctx, &q, attempt.Limits{Now: now, Deadline: clock.Add(now, limit)})
	if !returned {
		rs.abandoned.Add(1)
	}
	if run.End() != attempt.Returned {
		q = request[T]{err: run.Err()}
	}
	switch {
	// A client's or a caller's own timeout may be shorter than ours.
	case q.err != nil && ended-now >= limit/5:
		h.slowFailures.Add(1)
	case ctx.Err() == nil && h.slowFailures.Load() != 0:
		h.slowFailures.Store(0)
	}
	return q
}

func (rs *requests[T]) report(ctx context.Context, name string, err error) {
	if report := rs.cache.options.OnStoreError; report != nil && ctx.Err() == nil {
		rs.cache.guard.Contain("a cache's OnStoreError", func() { report(ctx, fmt.Errorf("cache store: %s: %w", name, err)) })
	}
}
