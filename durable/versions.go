package durable

import (
	"context"
	"errors"
	"sync"

	"github.com/resilient/resilient/internal/clock"
)

// This file holds a driver's reads and writes of its job, and how it learns of
// those of others.

// load reads the job, and reports whether it still has that index key.
func (d *driver) load(key string) (found bool, err error) {
	r, err := d.q.store.readKey(d.shift.ctx, key)
	d.latest.Store(r)
	return r != nil, err
}

// swap replaces the latest version with next, or learns what has replaced it.
func (d *driver) swap(ctx context.Context, next *record) (applied bool, err error) {
	current, err := d.q.store.swap(ctx, d.job(), next)
	if err != nil {
		return false, err
	}
	d.latest.Store(current)
	return current == next, nil
}

// swapDespiteCancel is swap for a write whose outcome matters even if the shift has ended.
func (d *driver) swapDespiteCancel(next *record) (applied bool, err error) {
	if ctx := d.shift.ctx; ctx.Err() == nil {
		applied, err = d.swap(ctx, next)
		if err == nil || ctx.Err() == nil {
			return applied, err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWriteTimeout)
	defer cancel()
	return d.swap(ctx, next)
}

// change is a write that must not be dropped. done, unless nil, is told whether it was applied.
type change struct {
	next *record
	done func(applied bool)
}

// save makes a change, or keeps it for release. It reports whether it was applied.
func (d *driver) save(c change) bool {
	applied, err := d.swapDespiteCancel(c.next)
	if err != nil && !errors.Is(err, ErrUnreadable) {
		d.q.events.storeFailed(err)
		d.unsaved = &c
		return false
	}
	d.unsaved = nil
	if c.done != nil {
		c.done(applied)
	}
	return applied
}

// release gives up the job in this process. If a change is not yet stored, a
// goroutine first keeps trying to store it, until the queue has closed.
//
// A job whose outcome is never stored stays on the roster. Otherwise it would be
// taken for one whose handler was not called, and lose its count of the attempt.
func (d *driver) release() {
	d.dropTicket()
	if d.unsaved == nil {
		d.leave()
		return
	}
	closed := d.q.life.closed
	d.shift = &shift{ctx: closed}
	d.q.life.chores.Go(func() {
		for d.unsaved != nil && closed.Err() == nil {
			_ = clock.Sleep(closed, resendEvery) // the close brings a last try
			d.save(*d.unsaved)
		}
		if d.unsaved == nil {
			d.leave()
		}
	})
}

func (d *driver) leave() {
	d.q.drivers.remove(d)
	close(d.released)
	if r := d.job(); r != nil {
		d.kind.state().stored(r)
	}
}

// alarm lets other goroutines interrupt a driver whose job somebody else has changed.
type alarm struct {
	mu        sync.Mutex
	outdated  *record // a version that somebody else has replaced
	watched   *record // the version that interrupt belongs to
	interrupt context.CancelCauseFunc
}

// outdate tells the driver that r is no longer current. It makes no difference
// if the driver has replaced r itself.
func (d *driver) outdate(r *record) {
	a := &d.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	if r == d.job() {
		a.outdated = r
	}
	if r == a.watched {
		a.interrupt(errOutdated)
	}
}

// whileOwned returns a context that also ends when the session's does, or when
// somebody else replaces the latest version of the job.
func (d *driver) whileOwned(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, interrupt := context.WithCancelCause(ctx)
	session := d.session.ctx
	detach := context.AfterFunc(session, func() { interrupt(context.Cause(session)) })
	a := &d.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watched, a.interrupt = d.job(), interrupt
	if a.watched == a.outdated {
		interrupt(errOutdated)
	}
	return ctx, func() {
		detach()
		interrupt(nil)
	}
}
