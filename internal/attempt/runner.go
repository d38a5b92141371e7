package attempt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Runner runs jobs on goroutines of their own, so that a caller can leave one
// behind. A J holds a job's input and, afterwards, its result.
type Runner[J any] struct {
	Timer
	// Work does the job. It must recover its own panics; it may call Goexit.
	Work func(*J, *Context)
	// Late gets, on the job's goroutine, each job whose caller had left.
	Late func(*J)
	// Deep says that Work needs a large stack; see [Deep].
	Deep bool

	frames sync.Pool
}

// Do runs a copy of job. If the job ends while Do still waits, the copy is
// written back; if not, Late gets it. ended is when the job or its time ended.
func (r *Runner[J]) Do(parent context.Context, job *J, l Limits) (ctx *Context, ended time.Duration, returned bool) {
	f, _ := r.frames.Get().(*frame[J])
	if f == nil {
		f = r.newFrame()
	}
	ctx = r.Inline(parent, l)
	ctx.watched = true
	eager := f.eager > 0
	if eager {
		f.eager--
		built := newReal(ctx)
		built.ctx.Done() // makes the channel
		ctx.real.Store(built)
	}
	f.ctx, f.job = ctx, *job
	f.alarm.set(ctx, l.Now)
	go f.start()

	for interrupt := parent.Done(); ctx.End() == running; {
		if interrupt == nil {
			<-f.wake
			continue
		}
		select {
		case <-f.wake:
		case <-interrupt:
			ctx.stop(Interrupted)
		}
	}
	f.alarm.release()
	if ctx.End() != Returned {
		if lost(parent) { // the winner's caller may be the one waiting here
			l.Grace = 0
		}
		stopped := r.Clock.Now()
		inTime := f.awaitGrace(l.Grace)
		if !inTime {
			return ctx, stopped, false
		}
	}
	if built := ctx.real.Load(); built != nil {
		built.settle()
		if !eager {
			f.eager = eagerJobs
		}
	}
	var none J
	*job, ended = f.job, f.ended
	f.ctx, f.job = nil, none
	r.frames.Put(f)
	return ctx, ended, true
}

// A frame is the reusable meeting place of one caller and one job.
//
// Invariant: a token on wake means only "look again", so one left over from an
// earlier job is harmless. A job that ends its attempt as Returned has handed
// the frame to its caller. Otherwise whichever of the two sets parted second owns it.
type frame[J any] struct {
	runner *Runner[J]
	start  func() // bound once, so that the go statement allocates nothing
	wake   chan struct{}
	alarm  *alarm
	parted atomic.Bool
	eager  int

	ctx   *Context
	job   J
	ended time.Duration
}

// eagerJobs is for how many jobs, after one that needed a real context, the
// caller builds it ahead. On the job's new, small stack, building it would cost
// more in stack growth than all the rest of the call.
const eagerJobs = 256

func (r *Runner[J]) newFrame() *frame[J] {
	f := &frame[J]{runner: r, wake: make(chan struct{}, 1)}
	f.alarm = newAlarm(f.wake)
	f.start = func() {
		if r.Deep {
			growStack(false)
		}
		defer f.finish()
		r.Work(&f.job, f.ctx)
	}
	return f
}

func (f *frame[J]) finish() {
	ctx, now := f.ctx, f.runner.Clock.Now()
	f.ended = now
	why := ctx.reason(now)
	inTime := why == Returned && ctx.end.CompareAndSwap(uint32(running), uint32(Returned))
	if !inTime {
		ctx.stop(why)
		callerLeft := f.parted.Swap(true)
		if callerLeft {
			f.runner.Late(&f.job)
			return
		}
	}
	signal(f.wake)
}

// awaitGrace waits up to grace for a job that was told to stop, and reports whether it ended.
func (f *frame[J]) awaitGrace(grace time.Duration) bool {
	timer := time.NewTimer(grace)
	defer timer.Stop()
	for !f.parted.Load() {
		select {
		case <-f.wake:
		case <-timer.C:
			jobEnded := f.parted.Swap(true)
			if !jobEnded {
				return false
			}
		}
	}
	f.parted.Store(false)
	return true
}
