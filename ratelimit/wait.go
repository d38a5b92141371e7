package ratelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

const (
	// maxPaceWait bounds a wait for a turn, however much time the caller has.
	maxPaceWait = 30 * time.Second
	// maxWaiting bounds the callers in one quota's line.
	maxWaiting = 16_384
	// lookAgain is how soon the first in line notices that the pace has changed.
	lookAgain = 100 * time.Millisecond
)

// Pass is a call's leave to go, for [Quotas.Throttled].
type Pass struct {
	quota  *quota
	number int64 // among the quota's calls, from 1
	sent   time.Time
}

// line is the callers who wait for a turn of a pace, in the order of their coming.
type line struct {
	waiting int
	first   chan struct{} // holds a token while somebody is first in line
}

// Wait waits until a call may go on the named quota. left is the time that the call has
// to finish in; it waits for at most half of that, or of what ctx has left.
//
// A pause that is longer is refused at once, as is any pause for a call of low priority.
// Under a learned pace the call waits in line, for at most 30s. If its turn has not come
// by then, it is refused if the pace has proved to help, and otherwise goes. With no
// time left it never waits, and is refused. The error holds a [*LimitedError], or is ctx's.
func (q *Quotas) Wait(ctx context.Context, name string, left time.Duration) (Pass, error) {
	if q.Idle() {
		return Pass{}, nil
	}
	key, began := keyOf(name), time.Now()
	patience := min(min(left, clock.Left(ctx))/2, maxPaceWait)
	if err := q.waitOutPause(ctx, key, patienceOf(ctx, left)); err != nil {
		return Pass{}, err
	}
	return q.waitForTurn(ctx, key, patience-time.Since(began))
}

// waitOutPause waits a little longer than the pause, so that those who wait do not all go at once.
func (q *Quotas) waitOutPause(ctx context.Context, key uint64, patience time.Duration) error {
	for began := time.Now(); ; {
		fleet, now := q.ofFleet(), time.Now()
		q.mu.Lock()
		pause := q.pauseOf(key, q.find(key, now), fleet, now)
		q.mu.Unlock()
		left := patience - now.Sub(began)
		switch {
		case pause == 0:
			return nil
		case pause > left:
			return fmt.Errorf("the quota is spent: %w", limitedFor(pause))
		}
		if clock.Sleep(ctx, clock.Spread(pause, left)) != nil {
			return errs.Ended(ctx)
		}
	}
}

func (q *Quotas) waitForTurn(ctx context.Context, key uint64, patience time.Duration) (Pass, error) {
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.find(key, now)
	switch {
	case u == nil:
		return Pass{}, nil
	case u.line.waiting == 0 && u.pace.wait(now) == 0:
		return u.pass(now), nil
	case patience <= 0:
		return Pass{}, u.refusal(now)
	case u.line.waiting >= maxWaiting:
		return u.outOfTurn(now)
	}
	return q.queue(ctx, u, patience)
}

// queue waits in u's line. The lock is held, except during the waits.
func (q *Quotas) queue(ctx context.Context, u *quota, patience time.Duration) (Pass, error) {
	if u.line.first == nil {
		u.line.first = make(chan struct{}, 1)
	}
	u.line.waiting++
	defer func() { u.line.waiting-- }()
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	q.mu.Unlock()
	select {
	case u.line.first <- struct{}{}:
		defer func() { <-u.line.first }()
	case <-waiting.Done():
	}
	q.mu.Lock()
	for waiting.Err() == nil {
		now := time.Now()
		wait := u.pace.wait(now)
		if wait == 0 {
			return u.pass(now), nil
		}
		q.mu.Unlock()
		_ = clock.Sleep(waiting, min(wait, lookAgain)) // the loop asks whether it has ended
		q.mu.Lock()
	}

	if ctx.Err() != nil {
		return Pass{}, errs.Ended(ctx)
	}
	return u.outOfTurn(time.Now())
}

// outOfTurn is for a call that can wait no longer. Only proof may refuse it.
func (u *quota) outOfTurn(now time.Time) (Pass, error) {
	if u.pace.isProved(now) {
		return Pass{}, u.refusal(now)
	}
	return u.pass(now), nil
}

func (u *quota) pass(now time.Time) Pass { return Pass{quota: u, number: u.pace.send(now), sent: now} }

func (u *quota) refusal(now time.Time) error {
	return fmt.Errorf("the dependency is throttling, and this call's turn did not come in time: %w", limitedFor(u.pace.interval(now)))
}
