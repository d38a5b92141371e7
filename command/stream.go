package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/timeout"
)

// streamIdle is what timeout.idle = auto means for a [Stream].
const streamIdle = 5 * time.Minute

// Stream is a command whose answer comes as a sequence of items. A call lasts,
// and keeps its place in the circuit and the bulkhead, until the sequence ends.
type Stream[In, Item any] struct {
	*Control
	cmd *Command[In, iter.Seq2[Item, error]]
}

// NewStream is [New] for a Run that opens a stream and returns its items. The
// first error in the sequence ends it. Run's context lasts as long as the stream:
// timeout.limit bounds Run, and timeout.idle the wait for each item.
//
// Until the first item has come, a failure is retried and fallen back from like
// any other. Afterwards it never is. Discard gets each sequence that is never
// ranged over. A stream can be neither cached, collapsed nor checked.
func NewStream[In, Item any](reg *Registry, spec Spec[In, iter.Seq2[Item, error]]) (*Stream[In, Item], error) {
	if spec.CacheKey != nil || spec.CollapseKey != nil || spec.Clone != nil || spec.Check != nil {
		return nil, fmt.Errorf("command %.64q: a stream can be read only once, so it cannot be shared or looked at first: "+
			"leave out Spec.CacheKey, CollapseKey, Clone and Check", spec.Name)
	}
	s := new(Stream[In, Item])
	user := spec
	if user.Run != nil {
		spec.Run = func(ctx context.Context, in In) (iter.Seq2[Item, error], error) { return s.open(ctx, in, &user) }
	}
	spec.Discard = nil // see open
	cmd, err := New(reg, spec)
	if err != nil {
		return nil, err
	}
	cmd.streams, cmd.runner.Deep, s.cmd, s.Control = true, true, cmd, &cmd.Control
	return s, nil
}

// Execute returns the items of a call, which is made when they are ranged over.
// A failure, before the first item or after, is the last pair. To stop early is
// no failure.
func (s *Stream[In, Item]) Execute(ctx context.Context, in In) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		items, err := s.cmd.Execute(ctx, in)
		switch {
		case err != nil:
			yield(*new(Item), err)
		case items != nil:
			items(yield)
		}
	}
}

// ExecuteResult makes the call now, and returns once it has its first item. If
// nobody ranges over the result within timeout.idle, the stream is closed, and
// yields an error that matches [timeout.ErrExceeded].
func (s *Stream[In, Item]) ExecuteResult(ctx context.Context, in In) Result[iter.Seq2[Item, error]] {
	return s.closeIfUnread(s.cmd.ExecuteResult(ctx, in))
}

// ExecuteAsync is ExecuteResult on a new goroutine. The channel is buffered, so
// nobody has to read it.
func (s *Stream[In, Item]) ExecuteAsync(ctx context.Context, in In) <-chan Result[iter.Seq2[Item, error]] {
	result, opened := make(chan Result[iter.Seq2[Item, error]], 1), s.cmd.ExecuteAsync(ctx, in)
	go func() { result <- s.closeIfUnread(<-opened) }()
	return result
}

func (s *Stream[In, Item]) closeIfUnread(r Result[iter.Seq2[Item, error]]) Result[iter.Seq2[Item, error]] {
	if r.Err != nil || r.Source != FromRun {
		return r
	}
	items, idle := r.Value, cmp.Or(s.entry.snapshot.Load().Timeout.Idle, streamIdle)
	unread := time.AfterFunc(idle, func() { items(func(Item, error) bool { return false }) })
	ranged := false
	r.Value = func(yield func(Item, error) bool) {
		if ranged = ranged || unread.Stop(); ranged {
			items(yield)
			return
		}
		err := fmt.Errorf("the stream was closed because nobody ranged over it: %w", &timeout.ExceededError{Limit: idle, Idle: true})
		yield(*new(Item), origin{entry: s.entry}.named(err))
	}
	return r
}

func (s *Stream[In, Item]) open(ctx context.Context, in In, user *Spec[In, iter.Seq2[Item, error]]) (iter.Seq2[Item, error], error) {
	items, err := user.Run(ctx, in)
	if err == nil && items == nil {
		err = errors.New("the stream's Run returned neither a sequence nor an error")
	}
	if err != nil {
		stream.Of(ctx).Close()
		return nil, err
	}
	r := &reader[Item]{stream: stream.Of(ctx), source: stream.NewSource(), entry: s.entry, items: items}
	// The context ends if this run is late or loses a hedge, and First is not called.
	unused := context.AfterFunc(r.stream, func() {
		r.source.Return()
		if user.Discard != nil {
			s.entry.reg.guard.Contain("Discard of command "+s.entry.name, func() { user.Discard(in, items) })
		}
	})
	r.stream.Open(stream.Options{Idle: streamIdle, Source: r.source, First: func() error {
		stillOurs := unused()
		if !stillOurs {
			return errs.Ended(r.stream)
		}
		return r.start()
	}})
	return r.all, nil
}
