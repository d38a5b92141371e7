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
	Timer
	// Work does the job. It must recover its own panics; it may call Goexit.
	Work func(*J, *Context)
	// Late gets each job whose caller had left, and never on that caller's goroutine.
	Late func(*J)
	// Deep says that Work needs a large stack; see [Deep].
	Deep bool

	runs sync.Pool
}

// Do runs a copy of job. If the job ends while Do still waits, the copy is
// written back; if not, Late gets it. ended is when the job or its time ended.
func (r *Runner[J]) Do(parent context.Context, job *J, l Limits) (ctx *Context, ended time.Duration, returned bool) {
	run := r.Get()
	run.Job = *job
	ctx = run.Start(parent, l, clock.Never)
	ended, returned = run.Wait(l.Grace)
	if !returned {
		run.Leave(func() {})
		return ctx, ended, false
	}
	*job = run.Job
	run.Put()
	return ctx, ended, true
}

// A Run is the reusable meeting place of one caller and one job. The caller fills
// in Job, and calls Start and Wait. If the job returned, the caller reads Job and
// calls Put; if not, it calls Leave.
//
// Invariant: a token on wake means only "look again", so one left over from an
// earlier job is harmless. A job that ends its attempt as Returned has handed
// the run to its caller. Otherwise whichever of the two sets parted second owns it.
type Run[J any] struct {
	Job J

	runner  *Runner[J]
	work    func() // bound once, so that the go statement allocates nothing
	wake    chan struct{}
	alarm   *alarm
	overdue atomic.Int64 // when to wake a caller that waits in Overdue
	parted  atomic.Bool

	ctx       *Context
	ended     time.Duration
	afterLate func()
}

// Get returns a run whose Job is the zero value.
func (r *Runner[J]) Get() *Run[J] {
	if run, ok := r.runs.Get().(*Run[J]); ok {
		return run
	}
	run := &Run[J]{runner: r, wake: make(chan struct{}, 1)}
	run.alarm = clock.NewAlarm(r.Clock, run.look)
	run.work = entry(r.Deep, func() {
		defer run.finish()
		r.Work(&run.Job, run.ctx)
	})
	return run
}

// Start starts the job, and returns its context. overdue is for [Run.Overdue].
func (r *Run[J]) Start(parent context.Context, l Limits, overdue time.Duration) *Context {
	ctx := r.runner.begin(parent, l, true)
	r.ctx = ctx
	if r.overdue.Load() != int64(overdue) {
		r.overdue.Store(int64(overdue))
	}
	r.alarm.Set(ctx, l.Now, min(l.Deadline, overdue))
	go r.work()
	return ctx
}

// look is what the alarm does when it rings.
func (r *Run[J]) look(ctx *Context, now time.Duration) (again time.Duration) {
	again = ctx.expire(now)
	if overdue := time.Duration(r.overdue.Load()); ctx.Running() && now < overdue {
		return min(again, overdue)
	}
	signal(r.wake)
	if ctx.Running() {
		return min(again, clock.Never-1) // the alarm must keep a subject that may be postponed
	}
	return again
}

// Overdue waits until the attempt ends or becomes overdue, and reports whether it is that.
func (r *Run[J]) Overdue() bool {
	for r.ctx.Running() {
		r.sleep()
		if r.ctx.Running() && r.runner.Clock.Now() >= time.Duration(r.overdue.Load()) {
			return true
		}
	}
	return false
}

// Postpone makes an attempt that was overdue at now become so again at a later time.
func (r *Run[J]) Postpone(now, overdue time.Duration) {
	r.overdue.Store(int64(overdue))
	r.alarm.Set(r.ctx, now, min(r.ctx.Due(), overdue))
}

// Expire ends the attempt as if its deadline had passed.
func (r *Run[J]) Expire() { r.ctx.stop(Expired) }

// LoseWith ends the attempt as Lost if race ends first, so that Wait returns.
func (r *Run[J]) LoseWith(race context.Context) (stop func() bool) {
	ctx := r.ctx
	return context.AfterFunc(race, func() {
		if ctx.parent.Err() == nil { // otherwise it is Interrupted
			ctx.stop(Lost)
			signal(r.wake)
		}
	})
}

func (r *Run[J]) sleep() {
	interrupt := r.ctx.parent.Done()
	if interrupt == nil {
		<-r.wake
		return
	}
	select {
	case <-r.wake:
	case <-interrupt:
		r.ctx.stop(Interrupted)
	}
}

// Wait waits for the attempt to end, and then up to grace for a job that was told
// to stop. ended is when the job returned, or else when it was told.
func (r *Run[J]) Wait(grace time.Duration) (ended time.Duration, returned bool) {
	ctx := r.ctx
	for ctx.Running() {
		r.sleep()
	}
	r.alarm.Release()
	if ctx.End() != Returned {
		if ctx.End() == Lost || lost(ctx.parent) { // the winner's caller may be the one waiting here
			grace = 0
		}
		stopped := r.runner.Clock.Now()
		if inTime := r.awaitGrace(grace); !inTime {
			return stopped, false
		}
	}
	built := ctx.real.Load()
	if built != nil {
		built.settle()
	}
	r.runner.learn(built != nil)
	return r.ended, true
}

// awaitGrace waits up to grace for a job that was told to stop, and reports whether it ended.
func (r *Run[J]) awaitGrace(grace time.Duration) bool {
	graceOver := clock.After(grace)
	for !r.parted.Load() {
		select {
		case <-r.wake:
		case <-graceOver:
			return r.parted.Swap(false)
		}
	}
	r.parted.Store(false)
	return true
}

// Put ends the use of a run whose job has returned.
func (r *Run[J]) Put() {
	var none J
	r.ctx, r.Job = nil, none
	r.runner.runs.Put(r)
}

// Leave ends the use of a run whose job has not returned. Once it has, after is
// called, and then the runner's Late.
func (r *Run[J]) Leave(after func()) {
	r.afterLate = after
	jobEnded := r.parted.Swap(true)
	if jobEnded {
		go r.late()
	}
}

func (r *Run[J]) late() {
	r.afterLate()
	r.runner.Late(&r.Job)
}

func (r *Run[J]) finish() {
	ctx, now := r.ctx, r.runner.Clock.Now()
	r.ended = now
	why := ctx.reason(now)
	inTime := why == Returned && ctx.end.CompareAndSwap(uint32(running), uint32(Returned))
	if !inTime {
		ctx.stop(why)
		callerLeft := r.parted.Swap(true)
		if callerLeft {
			r.late()
			return
		}
	}
	signal(r.wake)
}

// signal offers a token on wake without waiting.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
