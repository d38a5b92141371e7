package fleet

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	// maxAge is how long an answer stands in for a later one that has not come.
	maxAge = 5 * time.Second
	// shortWait is the patience with a process whose last answer can stand in.
	shortWait = 100 * time.Millisecond
)

// cache has the latest request of one kind to one process, by its query. A request
// outlives whoever asked, and is shared by all who ask while it is under way.
type cache[T any] struct {
	mu       sync.Mutex
	requests map[string]*request[T]
}

type request[T any] struct {
	began    time.Time
	previous result[T] // of the request before it
	done     chan struct{}
	result   result[T] // set once done is closed
}

type result[T any] struct {
	value T
	err   error
	ended time.Time
}

func (r *request[T]) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// start returns the request for key that is under way, which may be a new one.
func (c *cache[T]) start(key string, fetch func() (T, error)) *request[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, r := c.requests[key], &request[T]{began: time.Now(), done: make(chan struct{})}
	if last != nil && !last.isDone() {
		return last
	} else if last != nil {
		r.previous = last.result
	}
	maps.DeleteFunc(c.requests, func(_ string, r *request[T]) bool { return r.isDone() && time.Since(r.result.ended) > maxAge })
	if c.requests == nil {
		c.requests = make(map[string]*request[T])
	}
	c.requests[key] = r
	go func() {
		defer close(r.done)
		value, err := fetch()
		r.result = result[T]{value, err, time.Now()}
	}()
	return r
}

func (c *cache[T]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = nil
}

func (r result[T]) hasFailed() bool { return r.err != nil && !isRefusal(r.err) }

// patience returns how long to wait for r, which is not at all if its process is known to be in trouble.
func (r *request[T]) patience(p *process) time.Duration {
	wait := p.fleet.config.Wait
	if time.Since(r.previous.ended) < maxAge {
		wait = min(wait, shortWait)
	}
	if r.isHopeless(p) || time.Since(r.began) > wait {
		return 0
	}
	return wait
}

func (r *request[T]) isHopeless(p *process) bool { return p.known().failing || r.previous.hasFailed() }

// firstAnswer returns when a dashboard stops waiting for any process to answer. Its page
// would otherwise take processes that hang for a dashboard that does.
func firstAnswer[T any](f *Fleet, processes []*process, requests []*request[T]) <-chan time.Time {
	if !f.config.Serve {
		return nil
	}
	wait := shortWait
	for i, r := range requests {
		if !r.isHopeless(processes[i]) {
			wait = max(wait, 3*f.config.Wait-time.Since(r.began))
		}
	}
	return time.After(wait)
}

// best returns the result of r, or the one before it while that can stand in.
func (r *request[T]) best() result[T] {
	switch {
	case r.isDone():
		return r.result
	case r.previous.hasFailed(), time.Since(r.previous.ended) < maxAge:
		return r.previous
	}
	return result[T]{err: errNoAnswer}
}

// read asks every process, with the request that start returns for it.
func read[T any](ctx context.Context, f *Fleet, start func(*process) *request[T]) answers[T] {
	processes, unresolved := f.members()
	requests, patience := make([]*request[T], len(processes)), make([]time.Duration, len(processes))
	for i, p := range processes {
		requests[i] = start(p)
		patience[i] = requests[i].patience(p)
	}
	if !slices.ContainsFunc(patience, func(d time.Duration) bool { return d > 0 }) { // there is nobody to delay
		patience = slices.Repeat([]time.Duration{shortWait}, len(processes))
	}
	all := gather(ctx, processes, firstAnswer(f, processes, requests), patience, func(ctx context.Context, i int) (none T, _ error) {
		select {
		case <-requests[i].done:
			return none, requests[i].result.err
		case <-ctx.Done():
			return none, errNoAnswer
		}
	})
	for i, r := range requests {
		best := r.best()
		all[i].value, all[i].err, all[i].ended = best.value, best.err, best.ended
	}
	return answers[T]{distinct(all), unresolved}
}

// readPath is read for a GET whose answer is used as it comes.
func readPath[A adminapi.Answer](ctx context.Context, f *Fleet, of func(*process) *cache[A], path string, query url.Values) answers[A] {
	return read(ctx, f, func(p *process) *request[A] {
		return of(p).start(query.Encode(), func() (A, error) { return get[A](p.ctx, p, path, query) })
	})
}
