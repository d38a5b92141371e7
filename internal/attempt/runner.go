package attempt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Runner runs jobs on goroutines of their own, so that a caller can leave one
// behind. A J holds a job's input and, afterwards, its result.
type Runner[J any] struct {
	Clock *clock.Clock
	// Work does the job. It must recover its own panics; it may call Goexit.
	Work func(*Context, *J)
	// Late gets, on the job's goroutine, each job whose caller had left.
	Late func(*J)

	frames sync.Pool
}

// Limits bound one job, in readings of the runner's clock.
type Limits struct {
	Now, Deadline time.Duration
	Grace         time.Duration // how long to wait for a job that was told to stop
}

// Do runs a copy of job. If the job ends while Do still waits, the copy is
// written back; if not, Late gets it. ended is when the job or the wait ended.
func (r *Runner[J]) Do(parent context.Context, job *J, l Limits) (ctx *Context, ended time.Duration, returned bool) {
	f, _ := r.frames.Get().(*frame[J])
	if f == nil {
		f = r.newFrame()
	}
	ctx = &Context{parent: parent, anchor: r.Clock.Anchor(l.Now), deadline: l.Deadline, watched: true}
	f.ctx, f.job = ctx, *job
	go f.start()

	if now, done := f.wait(l.Now, l.Deadline, parent.Done()); !done {
		ctx.Finish(now)
		if _, done = f.wait(now, clock.Add(now, l.Grace), nil); !done && f.state.CompareAndSwap(working, abandoned) {
			return ctx, now, false
		}
	}
	var none J
	*job, ended = f.job, f.ended
	f.ctx, f.job = nil, none
	f.state.Store(working)
	r.frames.Put(f)
	return ctx, ended, true
}

const (
	working uint32 = iota
	finished
	abandoned
)

// A frame is the reusable meeting place of one caller and one job.
//
// Invariant: a token on wake means only "look again", so one left over from an
// earlier job or alarm is harmless. That lets the alarm stay set between jobs,
// and a quick job touch no timer at all.
type frame[J any] struct {
	runner *Runner[J]
	start  func() // f.work, bound once so that the go statement allocates nothing
	wake   chan struct{}
	alarm  *time.Timer
	ringAt atomic.Int64 // when alarm will next put a token on wake, or clock.Never

	state atomic.Uint32 // whoever moves it from working second owns the job
	ctx   *Context
	job   J
	ended time.Duration
}

// idleAlarm bounds how long a set alarm keeps an unused frame alive.
const idleAlarm = time.Second

func (r *Runner[J]) newFrame() *frame[J] {
	f := &frame[J]{runner: r, wake: make(chan struct{}, 1)}
	f.start = f.work
	f.ringAt.Store(int64(clock.Never))
	return f
}

func (f *frame[J]) work() {
	defer f.finish()
	f.runner.Work(f.ctx, &f.job)
}

func (f *frame[J]) finish() {
	f.ended = f.runner.Clock.Now()
	f.ctx.Finish(f.ended)
	if f.state.CompareAndSwap(working, finished) {
		f.nudge()
	} else {
		f.runner.Late(&f.job)
	}
}

func (f *frame[J]) nudge() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// wait reports whether the job finished before until and before interrupt was
// closed; if not, it also returns the time.
func (f *frame[J]) wait(now, until time.Duration, interrupt <-chan struct{}) (_ time.Duration, done bool) {
	far := false
	for ring := min(until, now+idleAlarm); now < until; ring, far = until, true {
		if time.Duration(f.ringAt.Load()) > ring {
			f.setAlarm(now, ring)
		}
		interrupted := false
		if interrupt == nil {
			<-f.wake
		} else {
			select {
			case <-f.wake:
			case <-interrupt:
				interrupted = true
			}
		}
		if done = f.state.Load() == finished; done {
			break
		}
		if now = f.runner.Clock.Now(); interrupted {
			break
		}
	}
	if far {
		f.alarm.Stop()
		f.ringAt.Store(int64(clock.Never))
	}
	return now, done
}

func (f *frame[J]) setAlarm(now, at time.Duration) {
	f.ringAt.Store(int64(at))
	if f.alarm != nil {
		f.alarm.Reset(at - now)
		return
	}
	f.alarm = time.AfterFunc(at-now, func() {
		f.ringAt.Store(int64(clock.Never))
		f.nudge()
	})
}
