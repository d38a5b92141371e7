package durable

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/errs"
)

// A renewal goes out every eighth of a lease, whether or not the last has been
// answered, so that one silent connection costs nothing. Each has half a lease.
const (
	renewalsPerLease = 8
	renewalsInFlight = 4
)

// lease is this process's right to the jobs that it owns. It is one session after
// another: when one is lost, the next caller opens a new one.
type lease struct {
	store  *storage
	life   *lifetime
	ttl    time.Duration
	opened func() // called after each new session

	opening singleflight.Group
	current atomic.Pointer[session]
}

// session is one unbroken stretch of a lease.
//
// The store counts a lease from when a renewal arrives. We count from when it
// was sent, and stop a tenth early, so ctx ends before anybody can take over.
type session struct {
	id string
	// ctx ends when handlers must stop: the session is lost, or the queue cuts them off.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	deadline atomic.Pointer[time.Time]

	stopRenewing context.CancelFunc
	ended        chan struct{} // closed when the renewals have stopped
}

// held reads the clock, since after a pause the timer may be yet to fire.
func (s *session) held() bool { return time.Until(*s.deadline.Load()) > 0 }

// alive reports whether attempts may run in s.
func (s *session) alive() bool { return s.ctx.Err() == nil && s.held() }

// live returns nil if no session is alive just now.
func (l *lease) live() *session {
	if s := l.current.Load(); s != nil && s.alive() {
		return s
	}
	return nil
}

// session returns the live session, and opens one if there is none.
func (l *lease) session(ctx context.Context) (*session, error) {
	if s := l.live(); s != nil {
		return s, nil
	}
	select {
	case opened := <-l.opening.DoChan("", func() (any, error) { return l.open() }):
		return opened.Val.(*session), opened.Err
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
}

func (l *lease) open() (*session, error) {
	if s := l.live(); s != nil {
		return s, nil
	}
	ctx := l.life.cutOff
	if err := l.life.join(context.Background(), ctx, &l.life.chores); err != nil {
		return nil, err
	}
	defer l.life.chores.Done()
	var sent time.Time
	id, err := withRetries(ctx, func() (string, error) {
		return callStore(ctx, l.store.guard, &l.store.writes, func(ctx context.Context) (string, error) {
			sent = time.Now()
			return l.store.OpenSession(ctx, l.ttl)
		})
	})
	if err != nil {
		return nil, err
	}
	s := &session{id: id, ended: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.deadline.Store(new(l.deadlineFor(sent)))
	renewing, stop := context.WithCancel(context.Background())
	s.stopRenewing = stop
	l.current.Store(s)
	go l.keep(renewing, s)
	l.opened()
	return s, nil
}

func (l *lease) deadlineFor(sent time.Time) time.Time { return sent.Add(l.ttl - l.ttl/10) }

// keep holds s for as long as it can. A lost session is left to expire in the
// store, which gives its handlers the time to stop.
func (l *lease) keep(ctx context.Context, s *session) {
	defer close(s.ended)
	lost := l.renewUntilLost(ctx, s)
	s.stopRenewing()
	s.deadline.Store(&time.Time{})
	s.cancel(errLeaseLost)
	if lost != nil {
		l.store.events.leaseLost(lost)
	}
}

// renewal is the answer to a renewal that was sent at that time.
type renewal struct {
	sent time.Time
	err  error
}

// renewUntilLost returns nil if ctx ends first.
func (l *lease) renewUntilLost(ctx context.Context, s *session) error {
	every := l.ttl / renewalsPerLease
	tick, expiry := time.NewTicker(every), time.NewTimer(time.Until(*s.deadline.Load()))
	defer tick.Stop()
	defer expiry.Stop()
	answers := make(chan renewal)
	var last error
	for s.held() && !errors.Is(last, ErrSessionLost) {
		select {
		case <-ctx.Done():
			return nil
		case <-expiry.C:
		case <-tick.C:
			go l.renew(ctx, s, renewalsInFlight*every, answers)
		case answer := <-answers:
			last = answer.err
			if deadline := l.deadlineFor(answer.sent); last == nil && s.held() && deadline.After(*s.deadline.Load()) {
				s.deadline.Store(&deadline)
				expiry.Reset(time.Until(deadline))
			}
		}
	}
	return errs.After(errLeaseLost, last)
}

func (l *lease) renew(ctx context.Context, s *session, timeout time.Duration, answers chan<- renewal) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	err := guarded(l.store.guard, "a job store", func() error { return l.store.RenewSession(limited, s.id) })
	select {
	case answers <- renewal{sent, err}:
	case <-ctx.Done():
	}
}

// giveUp ends s, so that others need not wait for it to expire.
func (l *lease) giveUp(ctx context.Context, s *session) error {
	s.stopRenewing()
	<-s.ended
	if err := l.store.CloseSession(ctx, s.id); err != nil {
		return fmt.Errorf("durable: giving up the lease, which will now expire by itself: %w", err)
	}
	return nil
}
