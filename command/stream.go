package command

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/stream"
)

// streamIdle is what timeout.idle = auto means for a [Stream].
const streamIdle = 5 * time.Minute

// Stream is a command whose answer comes as a sequence of items. A call lasts,
// and keeps its place in the circuit and the bulkhead, until the sequence ends.
type Stream[In, Item any] struct {
	*Command[In, iter.Seq2[Item, error]]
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
	cmd.streams, cmd.runner.Deep, s.Command = true, true, cmd
	return s, nil
}

// Execute returns the items of a call, which is made when they are ranged over.
// A failure, before the first item or after, is the last pair. To stop early is
// no failure.
func (s *Stream[In, Item]) Execute(ctx context.Context, in In) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		items, err := s.Command.Execute(ctx, in)
		switch {
		case err != nil:
			yield(*new(Item), err)
		case items != nil:
			items(yield)
		}
	}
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
	r := &reader[Item]{stream: stream.Of(ctx), entry: s.entry, items: items}
	// The context ends if this run is late or loses a hedge, and First is not called.
	unused := context.AfterFunc(r.stream, func() {
		if user.Discard != nil {
			s.entry.reg.guard.Contain("Discard of command "+s.entry.name, func() { user.Discard(in, items) })
		}
	})
	r.stream.Open(stream.Options{Idle: streamIdle, First: func() error {
		stillOurs := unused()
		if !stillOurs {
			return errs.Ended(r.stream)
		}
		return r.start()
	}})
	return r.all, nil
}
