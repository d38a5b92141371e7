package durable

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// session is this process's lease on the jobs that it owns.
//
// The store counts a lease from when a renewal arrives. We count from when it
// was sent, and stop a tenth early, so ctx ends before anybody can take over.
type session struct {
	id       string
	ctx      context.Context
	cancel   context.CancelFunc
	deadline atomic.Pointer[time.Time]
	ended    chan struct{} // closed when the renewals have stopped
}

// alive reads the clock, since after a pause the timer may be yet to fire.
func (s *session) alive() bool { return s.ctx.Err() == nil && time.Until(*s.deadline.Load()) > 0 }

func (s *session) end() {
	s.cancel()
	<-s.ended
}

// liveSession returns nil if there is none just now.
func (q *Queue) liveSession() *session {
	if s := q.current.Load(); s != nil && s.alive() {
		return s
	}
	return nil
}

// session returns the live session, and opens one if there is none.
func (q *Queue) session(ctx context.Context) (*session, error) {
	if s := q.liveSession(); s != nil {
		return s, nil
	}
	select {
	case opened := <-q.opening.DoChan("", func() (any, error) { return q.openSession() }):
		return opened.Val.(*session), opened.Err
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
}

// sessionFor is session for a caller that will begin attempts of k, and so must know whether k is paused.
func (q *Queue) sessionFor(ctx context.Context, k handler) (*session, error) {
	s, err := q.session(ctx)
	if err != nil {
		return nil, err
	}
	return s, q.learnPause(ctx, k.state())
}

func (q *Queue) openSession() (*session, error) {
	if s := q.liveSession(); s != nil {
		return s, nil
	}
	if err := q.admit(context.Background()); err != nil {
		return nil, err
	}
	defer q.busy.Done()
	var sent time.Time
	id, err := withRetries(q.ctx, func() (string, error) {
		return callStore(q.ctx, &q.guard, &q.store.writes, func(ctx context.Context) (string, error) {
			sent = time.Now()
			return q.store.OpenSession(ctx, q.options.Lease)
		})
	})
	if err != nil {
		return nil, err
	}
	s := &session{id: id, ended: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	expiry := time.AfterFunc(q.extend(s, sent), s.cancel)
	old := q.current.Swap(s)
	if old != nil {
		old.cancel()
	}
	go q.renew(s, expiry)
	q.maintain.Do(func() {
		q.busy.Go(q.sweepLoop)
		q.busy.Go(q.pruneLoop)
		q.busy.Go(q.pauseLoop)
	})
	return s, nil
}

// extend moves the deadline for a renewal sent at that time, and returns what is left.
func (q *Queue) extend(s *session, sent time.Time) time.Duration {
	deadline := sent.Add(q.options.Lease - q.options.Lease/10)
	s.deadline.Store(&deadline)
	return time.Until(deadline)
}

// renew keeps s alive for as long as it can. A lost session is left to expire in
// the store, which gives its handlers the time to stop.
func (q *Queue) renew(s *session, expiry *time.Timer) {
	defer close(s.ended)
	defer expiry.Stop()
	every := q.options.Lease / 4
	var err error
	for pause := every; clock.Sleep(s.ctx, pause) == nil; {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(s.ctx, every) // then ask again, perhaps another member
		_, err = callStore(ctx, &q.guard, new(outage), func(ctx context.Context) (struct{}, error) {
			return struct{}{}, q.store.RenewSession(ctx, s.id)
		})
		cancel()
		switch {
		case errors.Is(err, ErrSessionLost) || !s.alive():
			s.cancel()
		case err == nil:
			expiry.Reset(q.extend(s, sent))
			pause = every - time.Since(sent)
		default:
			pause = min(resendEvery, every)
		}
	}
	if q.ctx.Err() == nil {
		q.events.leaseLost(errs.After(errLeaseLost, err))
	}
}
