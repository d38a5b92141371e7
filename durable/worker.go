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

// worker is one call of Run or Drain. It has a goroutine for each kind, so that
// a kind that is paused or at its bound holds up no other.
type worker struct {
	q            *Queue
	ctx          context.Context
	goroutines   sync.WaitGroup
	active       atomic.Int64  // jobs that it is working on, and kinds that it is looking through
	directStarts chan struct{} // holds a token for each new job that is being stored as running
	woken        chan struct{} // a kind was registered, or a drain may be done
	draining     bool
}

// Run works on the jobs of the registered kinds that are due, and takes over
// those whose owner has died, until ctx ends or q is closed. It then hands its
// jobs back, spending no attempt, and returns nil. It keeps going while the store
// fails, and reports that to the log and to subscribers. One Run or Drain at a time is allowed.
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
	w := &worker{q: q, ctx: ctx, draining: draining, directStarts: make(chan struct{}, q.options.Concurrency), woken: make(chan struct{}, 1)}
	first := q.replaceWorker(nil, w)
	if !first {
		return errors.New("durable: Run or Drain is at work already: raise Options.Concurrency instead")
	}
	defer w.goroutines.Wait()
	defer stop()
	defer q.replaceWorker(w, nil)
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

func (w *worker) wake() { trySend(w.woken, struct{}{}) }

// loop starts serving each kind as it is registered, and decides when a drain is done.
func (w *worker) loop() error {
	served, stopWatching := 0, func() {}
	for w.ctx.Err() == nil {
		if kinds := w.q.kinds(); len(kinds) > served {
			for _, k := range kinds[served:] {
				w.begin()
				go w.serve(k)
			}
			stopWatching()
			served, stopWatching = len(kinds), w.watch(kinds)
		}
		if w.draining {
			done, err := w.checkDrain()
			if done || err != nil {
				return err
			}
		}
		sleepUnlessWoken(w.ctx, sweepEvery, w.woken)
	}
	if w.draining {
		return errs.Ended(w.ctx)
	}
	return nil
}

// watch has the store wake the kinds when a job is added, until stop is called or the worker ends.
func (w *worker) watch(kinds []handler) (stop func()) {
	ctx, stop := context.WithCancel(w.ctx)
	w.goroutines.Go(func() { w.q.guard.Contain("a job store", func() { watchKinds(ctx, w.q.store.Store, kinds) }) })
	return stop
}

// checkDrain returns an error once the store has been failing for too long.
func (w *worker) checkDrain() (done bool, err error) {
	if w.active.Load() == 0 {
		done, err = w.q.drained(w.ctx)
		w.reportFailure(err)
	}
	if done {
		return true, nil
	}
	return false, w.q.store.down()
}

func (w *worker) reportFailure(err error) {
	if err != nil && w.ctx.Err() == nil {
		w.q.events.storeFailed(err)
	}
}

func sleepUnlessWoken(ctx context.Context, d time.Duration, woken <-chan struct{}) (wasWoken bool) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-woken:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// serve starts the due jobs of one kind until the worker ends.
func (w *worker) serve(k handler) {
	defer w.end()
	f := feed{kind: k}
	for w.ctx.Err() == nil {
		key, err := w.nextKey(&f)
		switch {
		case err != nil:
			w.reportFailure(err)
			_ = clock.Sleep(w.ctx, resendEvery) // the loop notices the end
		case key != "":
			w.start(k, key)
		default:
			w.becomeIdle()
			f.stale = sleepUnlessWoken(w.ctx, time.Until(f.next), k.state().woken)
			w.active.Add(1)
		}
	}
}

// nextKey returns "" if no job may be started now.
func (w *worker) nextKey(f *feed) (string, error) {
	if _, err := w.q.sessionFor(w.ctx, f.kind); err != nil {
		return "", err
	}
	if f.kind.state().paused.Load() {
		*f = feed{kind: f.kind, next: time.Now().Add(sweepEvery)}
		return "", nil
	}
	return f.take(w.ctx, w.q)
}

// start waits for a slot, and then works on the job with that key in the background.
func (w *worker) start(k handler, key string) {
	slot := w.q.limiter.acquire(w.ctx, &k.state().pool, nil)
	if slot == nil {
		return
	}
	_, id := splitKey(key)
	h := w.q.hold(k, id)
	if h == nil {
		w.q.limiter.release(slot)
		return
	}
	h.slot = slot
	w.begin()
	go func() {
		defer w.end()
		defer h.release()
		w.reportFailure(w.claim(h, key))
	}()
}

// begin and end enclose the work of one goroutine.
func (w *worker) begin() {
	w.goroutines.Add(1)
	w.active.Add(1)
}

func (w *worker) end() {
	w.becomeIdle()
	w.goroutines.Done()
}

func (w *worker) becomeIdle() {
	active := w.active.Add(-1)
	if active == 0 && w.draining {
		w.wake()
	}
}

// claim makes one attempt of the job with that key, unless somebody else is
// quicker. Its error is the store's.
func (w *worker) claim(h *holder, key string) error {
	found, err := h.load(w.ctx, key)
	if !found {
		return err
	}
	r := h.latest.Load()
	t, err := h.bindWaiting(w.ctx)
	if t == nil {
		return err
	}
	err = errNotBegun
	if s := w.q.liveSession(); s != nil {
		_, err = h.proceed(w.ctx, s, t, "")
	}
	if !errors.Is(err, errNotBegun) {
		return err
	}
	if h.latest.Load().Decoding {
		h.save(w.ctx, change{next: r.unchanged()})
	}
	return nil
}

// drained reports whether no readable job of a registered kind is unfinished.
func (q *Queue) drained(ctx context.Context) (bool, error) {
	for _, k := range q.kinds() {
		keys, err := q.store.scan(ctx, k.Name()+runningSection, prefixEnd(k.Name()+waitingSection), q.events.ignoredCount()+1)
		if err != nil || len(q.events.withoutIgnored(keys)) > 0 {
			return false, err
		}
	}
	return true, nil
}
