package durable

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/resilient/resilient/internal/errs"
)

const (
	maxBatch = 256
	// A batch ends at this many bytes, so that large jobs are stored within requestTimeout.
	maxBatchBytes = 8 << 20
	// A further batch goes out beside those in flight once this many requests wait.
	fullBatch   = 128
	maxInFlight = 2
)

// batcher groups requests without a timer: each batch is what queued while the
// one before was in flight. No batch names an id twice. It has no goroutine while idle.
type batcher[In, Out any] struct {
	send func([]In) ([]Out, error)

	mu      sync.Mutex
	queue   []*pending[In, Out]
	senders int
	idle    chan struct{} // closed when the last sender leaves
}

type pending[In, Out any] struct {
	canceled <-chan struct{}
	id       string
	bytes    int
	in       In
	out      Out
	err      error
	done     chan struct{}
}

// call returns when ctx ends, though the request may have been sent.
func (b *batcher[In, Out]) call(ctx context.Context, id string, bytes int, in In) (out Out, err error) {
	r := &pending[In, Out]{canceled: ctx.Done(), id: id, bytes: bytes, in: in, done: make(chan struct{})}
	b.mu.Lock()
	b.queue = append(b.queue, r)
	if b.senders == 0 {
		b.idle = make(chan struct{})
	}
	if b.senders == 0 || len(b.queue)%fullBatch == 0 && b.senders < maxInFlight {
		b.senders++
		go b.drain()
	}
	b.mu.Unlock()
	select {
	case <-r.done:
		return r.out, r.err
	case <-r.canceled:
		return out, errs.Ended(ctx)
	}
}

func (b *batcher[In, Out]) drain() {
	for batch := b.take(); len(batch) > 0; batch = b.take() {
		ins := make([]In, len(batch))
		for i, r := range batch {
			ins[i] = r.in
		}
		outs, err := b.send(ins)
		if errors.Is(err, context.DeadlineExceeded) { // the queued requests have waited as long, and fail too
			b.mu.Lock()
			batch, b.queue = append(batch, b.queue...), nil
			b.mu.Unlock()
		}
		for i, r := range batch {
			r.err = err
			if err == nil {
				r.out = outs[i]
			}
			close(r.done)
		}
	}
}

// take returns the next batch. If there is none, the calling goroutine no longer
// counts as a sender.
func (b *batcher[In, Out]) take() []*pending[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	size := min(len(b.queue), maxBatch)
	batch, ids := make([]*pending[In, Out], 0, size), make(map[string]bool, size)
	rest, bytes := b.queue[:0], 0
	for _, r := range b.queue {
		switch {
		case len(batch) == maxBatch || bytes >= maxBatchBytes || ids[r.id]:
			rest = append(rest, r)
		case !isClosed(r.canceled):
			batch, ids[r.id] = append(batch, r), true
			bytes += r.bytes
		}
	}
	clear(b.queue[len(rest):])
	b.queue = rest
	if len(batch) == 0 {
		b.senders--
		if b.senders == 0 {
			close(b.idle)
		}
	}
	return batch
}

// flush waits until nothing is in flight, or ctx ends.
func (b *batcher[In, Out]) flush(ctx context.Context) {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}

// trySend sends v if that does not block.
func trySend[T any](c chan<- T, v T) bool {
	select {
	case c <- v:
		return true
	default:
		return false
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// inBatches calls fn for 0 to n-1, a batch at once so that their requests are
// grouped, and returns the error of each.
func inBatches(n int, fn func(i int) error) []error {
	problems := make([]error, n)
	for first := 0; first < n; first += maxBatch {
		var calls sync.WaitGroup
		for i := first; i < min(first+maxBatch, n); i++ {
			calls.Go(func() { problems[i] = fn(i) })
		}
		calls.Wait()
	}
	return problems
}

// firstError is inBatches for a caller that wants only one error.
func firstError(n int, fn func(i int) error) error { return cmp.Or(inBatches(n, fn)...) }
