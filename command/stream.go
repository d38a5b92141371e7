package command

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	cmd.streams, s.Command = true, cmd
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

// reader takes a sequence's items one at a time from a goroutine of their own,
// so that a sequence which ignores its context cannot hold its caller. That
// goroutine runs only while a read waits, as it would within a range loop.
type reader[Item any] struct {
	stream *stream.Stream
	entry  *entry
	items  iter.Seq2[Item, error]
	more   chan struct{}
	next   chan pair[Item]
	latest pair[Item]
}

type pair[Item any] struct {
	item Item
	err  error // io.EOF after the last item
}

// start begins the sequence, and waits for its first item.
func (r *reader[Item]) start() error {
	r.more, r.next = make(chan struct{}, 1), make(chan pair[Item], 1)
	go r.produce()
	r.read()
	return r.latest.err
}

func (r *reader[Item]) produce() {
	last, wanted := pair[Item]{err: io.EOF}, true
	r.entry.reg.guard.Run("command "+r.entry.name, func() {
		for item, err := range r.items {
			if err != nil {
				errs.Walk(err)
				last.err = err
				return
			}
			r.next <- pair[Item]{item: item}
			select {
			case <-r.more:
			case <-r.stream.Done():
				wanted = false
				return
			}
		}
	}, func(e *PanicError) {
		if e != nil {
			last.err = e
		}
		if wanted {
			r.next <- last
		}
	})
}

func (r *reader[Item]) read() {
	r.stream.BeginRead()
	select {
	case r.latest = <-r.next:
	case <-r.stream.Done():
	}
	if r.stream.Err() != nil { // a sequence that was told to stop may end as if it were whole
		r.latest = pair[Item]{err: errs.Ended(r.stream)}
	}
	r.stream.EndRead(r.latest.err == nil)
}

// all yields the first item, which has been read, and the rest.
func (r *reader[Item]) all(yield func(Item, error) bool) {
	defer r.stream.Close()
	for r.latest.err == nil {
		more := yield(r.latest.item, nil)
		if !more {
			r.latest.err = io.EOF
			return
		}
		r.more <- struct{}{}
		r.read()
	}
	err := r.stream.End(r.latest.err)
	if err != io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		yield(*new(Item), err)
	}
}
