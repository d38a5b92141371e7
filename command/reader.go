package command

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/stream"
)

// reader takes a sequence's items one at a time from a goroutine of their own,
// so that a sequence which ignores its context cannot hold its caller. That
// goroutine runs only while a read waits, as it would within a range loop.
//
// Neither side selects on the stream's context, which would double the cost of
// an item. Its end sends a message to each instead, and the channels have room
// for all that can be sent without being received.
type reader[Item any] struct {
	stream  *stream.Stream
	source  *stream.Source
	entry   *entry
	items   iter.Seq2[Item, error]
	more    chan bool       // whether another item is wanted: a request, and the end
	next    chan pair[Item] // an item or the last error, and the end
	unwatch func() bool
	latest  pair[Item]
}

type pair[Item any] struct {
	item Item
	err  error // io.EOF after the last item
}

// start begins the sequence, and waits for its first item.
func (r *reader[Item]) start() error {
	r.more, r.next = make(chan bool, 2), make(chan pair[Item], 2)
	r.unwatch = context.AfterFunc(r.stream, r.wake)
	go r.produce()
	r.read()
	return r.latest.err
}

// wake tells both sides that the stream has ended. It is called once.
func (r *reader[Item]) wake() {
	r.more <- false
	r.next <- pair[Item]{}
}

func (r *reader[Item]) produce() {
	last, wanted := pair[Item]{err: io.EOF}, true
	r.entry.reg.guard.Run("command "+r.entry.name, func() {
		for item, err := range r.items {
			if err != nil {
				errs.Walk(err)
				last.err = err
				if err == io.EOF { //nolint:errorlint // bare, it would pass for the sequence's end
					last.err = fmt.Errorf("the stream failed: %w", err)
				}
				return
			}
			r.next <- pair[Item]{item: item}
			wanted = <-r.more && r.stream.Err() == nil
			if !wanted {
				return
			}
		}
	}, func(e *PanicError) {
		if e != nil {
			last.err = e
		}
		r.source.Return()
		if wanted {
			r.next <- last
		}
	})
}

func (r *reader[Item]) read() {
	r.stream.BeginRead()
	r.latest = <-r.next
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
			r.stopEarly()
			return
		}
		r.more <- true
		r.read()
	}
	if r.latest.err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		r.unwatch() // the sequence has returned, so there is nobody to wake
	}
	err := r.stream.End(r.latest.err)
	if err != io.EOF { //nolint:errorlint // as above
		yield(*new(Item), errs.MarkNotRun(err, false))
	}
}

// stopEarly ends the stream. It gives the sequence the grace period to return, so
// that the permit is back before the caller goes on.
func (r *reader[Item]) stopEarly() {
	r.latest.err = io.EOF
	r.stream.Close()
	r.source.Wait(r.entry.snapshot.Load().Timeout.Grace)
}
