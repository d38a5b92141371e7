package durable

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// worker is one call of Run or Drain.
type worker struct {
	q         *Queue
	ctx       context.Context
	jobs      sync.WaitGroup
	active    atomic.Int64  // jobs that it is working on
	births    chan struct{} // holds a token for each new job that is being stored as running
	woken     chan struct{}
	draining  bool
	probation chan struct{} // holds a token while a suspect runs
}

// Run works on the jobs of the registered kinds that are due, and takes over
// those whose owner has died, until ctx ends or q is closed. It then hands its
// jobs back, spending no attempt, and returns nil. It outlasts a failing store,
// which it reports to the log and to subscribers. One Run or Drain at a time is allowed.
func (q *Queue) Run(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil
	}
	return q.work(ctx, false)
}

// Drain is [Queue.Run] until no job of a registered kind is waiting or running,
// here or elsewhere; it does not wait for unreadable ones. It returns an error if
// ctx ends first, or the store fails for longer than the lease.
func (q *Queue) Drain(ctx context.Context) error { return q.work(ctx, true) }

func (q *Queue) work(ctx context.Context, draining bool) error {
	ctx, leave, err := q.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &worker{
		q: q, ctx: ctx, draining: draining,
		births: make(chan struct{}, q.options.Concurrency), woken: make(chan struct{}, 1), probation: make(chan struct{}, 1),
	}
	if !q.replaceWorker(nil, w) {
		return errors.New("durable: Run or Drain is at work already: raise Options.Concurrency instead")
	}
	defer w.jobs.Wait()
	defer stop()
	defer q.replaceWorker(w, nil)

	var prefixes []string
	for _, k := range q.kinds() {
		prefixes = append(prefixes, k.Name()+waitingSection)
	}
	w.jobs.Go(func() { q.guard.Contain("a job store", func() { q.store.Watch(ctx, prefixes, w.wake) }) })
	return w.loop()
}

func (q *Queue) replaceWorker(old, w *worker) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.worker != old {
		return false
	}
	q.worker = w
	return true
}

func (w *worker) wake() { offer(w.woken, struct{}{}) }

func (w *worker) loop() error {
	var feeds []*feed
	for w.ctx.Err() == nil {
		for _, k := range w.q.kinds()[len(feeds):] {
			feeds = append(feeds, &feed{kind: k})
		}
		done, err := w.round(feeds)
		if done {
			return nil
		}
		if err != nil && w.ctx.Err() == nil {
			w.q.events.storeFailed(err)
			_ = clock.Sleep(w.ctx, resendEvery) // the loop notices the end
		}
		if err := w.q.store.down(); err != nil && w.draining {
			return err
		}
	}
	if w.draining {
		return errs.Ended(w.ctx)
	}
	return nil
}

// round starts one due job of each kind, so that no backlog starves another
// kind. With none to start it rests, or reports that a drain is done.
func (w *worker) round(feeds []*feed) (done bool, err error) {
	if _, err := w.q.session(w.ctx); err != nil {
		return false, err
	}
	woken, started := ready(w.woken), false
	rest := sweepEvery
	for _, f := range feeds {
		f.stale = f.stale || woken
		key, err := f.take(w.ctx, w.q)
		if err != nil {
			return false, err
		}
		if key != "" {
			started = true
			w.start(f.kind, key)
		}
		rest = min(rest, time.Until(f.next))
	}
	if started {
		return false, nil
	}
	if w.draining && w.active.Load() == 0 {
		if done, err := w.q.drained(w.ctx); done || err != nil {
			return done, err
		}
	}
	timer := time.NewTimer(rest)
	defer timer.Stop()
	select {
	case <-w.woken:
		w.wake() // for the next round to find
	case <-timer.C:
	case <-w.ctx.Done():
	}
	return false, nil
}

// start waits for a slot, and then works on the job with that key in the background.
func (w *worker) start(k handler, key string) {
	if !w.acquire(w.q.slots) {
		return
	}
	_, id := splitKey(key)
	h := w.q.hold(k, id)
	if h == nil {
		<-w.q.slots
		return
	}
	h.slot = w.q.slots
	w.begin()
	go func() {
		defer w.end()
		defer h.release()
		if err := w.claim(h, key); err != nil && w.ctx.Err() == nil {
			w.q.events.storeFailed(err)
		}
	}()
}

// begin and end enclose the work on one job.
func (w *worker) begin() {
	w.jobs.Add(1)
	w.active.Add(1)
}

func (w *worker) end() {
	if w.active.Add(-1) == 0 && w.draining {
		w.wake()
	}
	w.jobs.Done()
}

// claim makes one attempt of the job with that key, unless somebody else is
// quicker. Its error is the store's.
func (w *worker) claim(h *holder, key string) error {
	if found, err := h.load(w.ctx, key); !found {
		return err
	}
	r := h.latest.Load()
	t, unfit := h.bind(r)
	if unfit != nil {
		return nil
	}
	if r.Crashes >= 2 {
		defer w.isolate(h, r)()
	}
	s := w.q.liveSession()
	if s == nil || w.ctx.Err() != nil {
		return nil
	}
	_, err := h.proceed(w.ctx, s, t, "")
	return err
}

// isolate waits for a suspect's turn. Jobs whose last two attempts died with their
// process run one at a time, or those that ran beside a deadly job would be set
// aside with it. One that outlasts a lease lets the next in, unless another crash
// would be its last.
func (w *worker) isolate(h *holder, r *record) (end func()) {
	h.dropSlot()
	if !w.acquire(w.probation) {
		return func() {}
	}
	if w.acquire(w.q.slots) {
		h.slot = w.q.slots
	}
	leave := sync.OnceFunc(func() { <-w.probation })
	if r.Crashes+1 >= w.q.options.MaxCrashes {
		return leave
	}
	timer := time.AfterFunc(w.q.options.Lease, leave)
	return func() {
		timer.Stop()
		leave()
	}
}

// acquire takes a place in c, unless the worker stops first.
func (w *worker) acquire(c chan<- struct{}) bool {
	select {
	case c <- struct{}{}:
		return true
	case <-w.ctx.Done():
		return false
	}
}

// drained reports whether no readable job of a registered kind is unfinished.
func (q *Queue) drained(ctx context.Context) (bool, error) {
	for _, k := range q.kinds() {
		keys, err := q.store.scan(ctx, k.Name()+ownedSection, beyond(k.Name()+waitingSection), q.events.ignoredCount()+1)
		if err != nil || len(q.events.withoutIgnored(keys)) > 0 {
			return false, err
		}
	}
	return true, nil
}
