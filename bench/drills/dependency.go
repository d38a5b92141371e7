package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

var errFailed = errors.New("the dependency failed")

// behaviour is what a dependency is like at one moment.
type behaviour struct {
	workers int // how many requests it serves at once; 0 for no bound
	work    time.Duration
	fails   bool
}

// poisoned marks the context of a call whose request is bad. The server fails it
// after a millisecond.
type poisoned struct{}

// dependency is a server on loopback and a client for it. Requests share one
// TCP connection, so that the machine's ports never become the limit. The server
// queues without bound and finishes work whose caller has gone.
type dependency struct {
	behave   func(elapsed time.Duration) behaviour
	began    time.Time
	received atomic.Int64

	ctx     context.Context
	stop    context.CancelFunc
	asks    chan uint64
	replies chan uint64
	waiting sync.Map // request id to chan bool
	ids     atomic.Uint64
}

// A frame is a request id, shifted left. The low bit means a bad request, or a failure.
const frameSize = 8

func newDependency(behave func(time.Duration) behaviour) (*dependency, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	server, err := listener.Accept()
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	d := &dependency{behave: behave, began: time.Now(), asks: make(chan uint64, 4096), replies: make(chan uint64, 4096)}
	d.ctx, d.stop = context.WithCancel(context.Background())
	context.AfterFunc(d.ctx, func() { _ = errors.Join(client.Close(), server.Close()) })
	go d.write(client, d.asks)
	go d.write(server, d.replies)
	go d.serve(server)
	go read(client, func(frame uint64) {
		if answer, ok := d.waiting.Load(frame >> 1); ok {
			answer.(chan bool) <- frame&1 == 0
		}
	})
	return d, nil
}

// simulated returns a way to start a dependency that behaves so.
func simulated(behave func(elapsed time.Duration) behaviour) target {
	return func() (call, func(), error) {
		d, err := newDependency(behave)
		if err != nil {
			return nil, nil, err
		}
		return d.call, d.stop, nil
	}
}

// call makes one request.
func (d *dependency) call(ctx context.Context) error {
	id, answer := d.ids.Add(1), make(chan bool, 1)
	d.waiting.Store(id, answer)
	defer d.waiting.Delete(id)
	frame := id << 1
	if ctx.Value(poisoned{}) != nil {
		frame |= 1
	}
	d.send(d.asks, frame)
	select {
	case ok := <-answer:
		if !ok {
			return errFailed
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-d.ctx.Done():
		return net.ErrClosed
	}
}

func (d *dependency) send(frames chan<- uint64, frame uint64) {
	select {
	case frames <- frame:
	case <-d.ctx.Done():
	}
}

func (d *dependency) write(conn net.Conn, frames <-chan uint64) {
	out := bufio.NewWriter(conn)
	for {
		select {
		case frame := <-frames:
			if _, err := out.Write(binary.BigEndian.AppendUint64(out.AvailableBuffer(), frame)); err != nil || len(frames) == 0 && out.Flush() != nil {
				return
			}
		case <-d.ctx.Done():
			return
		}
	}
}

func read(conn net.Conn, take func(uint64)) {
	in := bufio.NewReader(conn)
	for frame := make([]byte, frameSize); ; take(binary.BigEndian.Uint64(frame)) {
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
	}
}

type request struct {
	frame   uint64
	arrived time.Time
}

func (d *dependency) serve(conn net.Conn) {
	queue := make(chan request, 1<<19)
	for range d.behave(0).workers {
		go d.worker(queue)
	}
	read(conn, func(frame uint64) {
		d.received.Add(1)
		b := d.behave(time.Since(d.began))
		if frame&1 != 0 {
			b = behaviour{work: time.Millisecond, fails: true}
		}
		if b.workers > 0 {
			queue <- request{frame, time.Now()}
		} else {
			time.AfterFunc(b.work, func() { d.reply(frame, b) })
		}
	})
}

// worker keeps its own schedule, so that late timers cost no capacity.
func (d *dependency) worker(queue <-chan request) {
	for free := time.Now(); d.ctx.Err() == nil; {
		b := d.behave(time.Since(d.began))
		select {
		case r := <-queue:
			if r.arrived.After(free) {
				free = r.arrived
			}
			free = free.Add(b.work)
			time.Sleep(time.Until(free))
			d.reply(r.frame, b)
		case <-d.ctx.Done():
		}
	}
}

func (d *dependency) reply(frame uint64, b behaviour) {
	if b.fails {
		frame |= 1
	}
	d.send(d.replies, frame)
}
