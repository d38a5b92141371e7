package durable

import (
	"context"
	"errors"
	"sync"

	"github.com/resilient/resilient/internal/errs"
)

const (
	maxBatch = 256
	// A further batch goes out beside those in flight once this many requests wait.
	fullBatch   = 128
	maxInFlight = 2
)

// batcher groups requests without a timer: each batch is what queued while the
// one before was in flight. No batch names an id twice. It has no goroutine while idle.
type batcher[In, Out any] struct {
	send func([]In) ([]Out, error)

	mu      sync.Mutex
	queue   []*request[In, Out]
	senders int
	idle    chan struct{} // closed when the last sender leaves
}

type request[In, Out any] struct {
	abandoned <-chan struct{}
	id        string
	in        In
	out       Out
	err       error
	done      chan struct{}
}

// call returns when ctx ends, though the request may have been sent.
func (b *batcher[In, Out]) call(ctx context.Context, id string, in In) (out Out, err error) {
	r := &request[In, Out]{abandoned: ctx.Done(), id: id, in: in, done: make(chan struct{})}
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
	case <-r.abandoned:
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
		if errors.Is(err, context.DeadlineExceeded) { // those behind it have waited as long
			b.mu.Lock()
			batch, b.queue = append(batch, b.queue...), nil
			b.mu.Unlock()
		}
		for i, r := range batch {
			if r.err = err; err == nil {
				r.out = outs[i]
			}
			close(r.done)
		}
	}
}

// take returns the next batch. If there is none, the sender has left.
func (b *batcher[In, Out]) take() []*request[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	size := min(len(b.queue), maxBatch)
	batch, ids := make([]*request[In, Out], 0, size), make(map[string]bool, size)
	rest := b.queue[:0]
	for _, r := range b.queue {
		switch {
		case len(batch) == maxBatch || ids[r.id]:
			rest = append(rest, r)
		case !ready(r.abandoned):
			batch, ids[r.id] = append(batch, r), true
		}
	}
	clear(b.queue[len(rest):])
	if b.queue = rest; len(batch) == 0 {
		if b.senders--; b.senders == 0 {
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

// offer sends v if that does not block.
func offer[T any](c chan<- T, v T) bool {
	select {
	case c <- v:
		return true
	default:
		return false
	}
}

// ready receives from c if that does not block.
func ready(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// each calls fn for the items, a batch of them at once so that their requests
// are grouped, and returns the error of each.
func each(items []string, fn func(int, string) error) []error {
	problems := make([]error, len(items))
	for first := 0; first < len(items); first += maxBatch {
		var calls sync.WaitGroup
		for i := first; i < min(first+maxBatch, len(items)); i++ {
			calls.Go(func() { problems[i] = fn(i, items[i]) })
		}
		calls.Wait()
	}
	return problems
}
