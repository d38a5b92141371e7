package durable

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// isolator keeps apart the suspects: jobs whose last attempt died with its process.
// One of them may have killed it, and the others must not fail for that.
//
//   - After one crash, suspects run side by side, since most crashes are no job's fault.
//   - After two they take turns. One that outlasts a lease lets the next begin.
//   - A suspect that another crash would end for good runs beside no other suspect.
type isolator struct {
	turn     *semaphore.Weighted
	suspects *semaphore.Weighted // each takes 1, or all to be alone
	lease    time.Duration
}

const allSuspects = math.MaxInt32

func newIsolator(lease time.Duration) *isolator {
	return &isolator{turn: semaphore.NewWeighted(1), suspects: semaphore.NewWeighted(allSuspects), lease: lease}
}

// enter waits until a suspect with so many crashes may run. Its error is ctx's.
func (i *isolator) enter(ctx context.Context, crashes int, lastChance bool) (leave func(), err error) {
	weight, endTurn := int64(1), func() {}
	switch {
	case lastChance:
		weight = allSuspects
	case crashes >= 2:
		if err := i.turn.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		endTurn = sync.OnceFunc(func() { i.turn.Release(1) })
	}
	if err := i.suspects.Acquire(ctx, weight); err != nil {
		endTurn()
		return nil, err
	}
	timer := time.AfterFunc(i.lease, endTurn)
	return func() {
		timer.Stop()
		endTurn()
		i.suspects.Release(weight)
	}, nil
}

// isolate waits until the job may run user code, if it is a suspect. t is nil
// while the payload is not decoded. The holder gives up its slot for the wait.
func (h *holder) isolate(ctx context.Context, t task) (leave func(), err error) {
	r := h.latest.Load()
	// A Do inside a handler must not wait for that handler to end.
	if r.Crashes == 0 || h.q.enclosingSlot(ctx) != nil {
		return func() {}, nil
	}
	h.releaseSlot()
	lastChance := r.Crashes+1 >= h.q.options.MaxCrashes || t != nil && r.Attempt+1 >= t.rules().MaxAttempts
	return h.q.isolator.enter(ctx, r.Crashes, lastChance)
}
