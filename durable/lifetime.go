package durable

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/errs"
)

// lifetime takes a queue through the three stages of its end. Each is a context.
type lifetime struct {
	stopping context.Context // no attempt begins, and Do, Wait and Run return when they can
	cutOff   context.Context // running handlers are canceled
	closed   context.Context // every call is refused, and background work ends

	stop, close context.CancelFunc
	cut         context.CancelCauseFunc

	mu     sync.Mutex     // orders the start of a call with the stage that refuses it
	calls  sync.WaitGroup // of Do, Wait and Run, from outside any handler
	chores sync.WaitGroup // all other calls, and the queue's own goroutines

	// A program waits for Run to end and then closes the queue, and both must fit within
	// one timeout. So end has as much less time as is left until this moment.
	spentUntil atomic.Pointer[time.Time]
}

func newLifetime() *lifetime {
	l := &lifetime{}
	l.stopping, l.stop = context.WithCancel(context.Background())
	l.cutOff, l.cut = context.WithCancelCause(context.Background())
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

// end goes through the stages, and gives running attempts that much time.
func (l *lifetime) end(timeout time.Duration) {
	l.reach(l.stop)
	if until := l.spentUntil.Load(); until != nil {
		timeout -= max(time.Until(*until), 0)
	}
	timer := time.AfterFunc(timeout, l.abort)
	l.calls.Wait()
	timer.Stop()
	l.abort()
	l.reach(l.close)
	l.chores.Wait()
}

// spend notes that a stopping worker has just waited so long for its attempts.
func (l *lifetime) spend(waited time.Duration) { l.spentUntil.Store(new(time.Now().Add(waited))) }

func (l *lifetime) abort() {
	l.reach(l.stop)
	l.reach(func() { l.cut(errShutDown) })
}

func (l *lifetime) reach(stage func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stage()
}

// join adds a call to group, unless ctx has ended or the stage has been reached.
func (l *lifetime) join(ctx, stage context.Context, group *sync.WaitGroup) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if stage.Err() != nil {
		return ErrClosed
	}
	group.Add(1)
	return nil
}

// begin lets a short call in. It must end with l.chores.Done.
func (l *lifetime) begin(ctx context.Context) error { return l.join(ctx, l.closed, &l.chores) }

// enter lets a long call in, with a context that also ends when the queue stops.
// A call from inside a handler is part of that attempt, and may take as long.
func (l *lifetime) enter(ctx context.Context, insideHandler bool) (_ context.Context, leave func(), _ error) {
	stage, group := l.stopping, &l.calls
	if insideHandler {
		stage, group = l.cutOff, &l.chores
	}
	if err := l.join(ctx, stage, group); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(stage, func() { cancel(ErrClosed) })
	return ctx, func() {
		detach()
		cancel(nil)
		group.Done()
	}, nil
}
