package resilientgrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/stream"
)

// This file has the command's side of a stream, and stream.go has the caller's.
//
// A caller needs its stream before it can send the request, but an attempt can be
// retried until the first answer. So the command of a stream that may be repeated
// runs on a goroutine of its own until then. It offers each attempt to the caller,
// and waits until that attempt has failed or the stream is committed to it.

// Stream is a grpc.StreamClientInterceptor. A stream is a call until it ends. One
// that is safe to repeat is retried until its caller has been given anything.
func (c *ClientInterceptors) Stream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
	streamer grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if isHealthCheck(method) {
		return streamer(ctx, desc, cc, method, opts...)
	}
	s := &clientStream{desc: desc, streamer: streamer}
	s.init(ctx, &c.links, cc, method, opts)
	m, err := c.streams.methodOf(&s.rpc)
	if err != nil {
		s.deliver(nil, err)
		return nil, err
	}
	s.command = m.commands[adapter.Never]
	if s.idempotent {
		s.command = m.commands[adapter.InTurn]
	}
	s.changed.L, s.sent = &s.mu, newReplay(opts)
	s.repeatable = s.idempotent || s.resendIfRefused
	if s.repeatable {
		go s.execute()
	} else {
		s.execute()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for s.current == nil && s.err == nil {
		s.changed.Wait()
	}
	if s.current == nil {
		return nil, s.err
	}
	return s, nil
}

// streamTry is one attempt at a stream.
type streamTry struct {
	try
	grpc.ClientStream
	life *stream.Stream // the attempt's context, and its line to the command

	// verdict gets, once, the error that fails the attempt before the caller has
	// been given anything, or nil when the stream is committed to it.
	verdict chan error
	// The stream's mu guards these.
	decided, failed bool

	// Header and SendMsg also read, to learn why an attempt has ended, so readers
	// take turns. The turn guards received and try.err, which each later read
	// returns. It is no mutex, since a wait for one would stop synctest's clock.
	reading  chan struct{}
	received bool // a message has come
}

// Streaming implements stream.Result.
func (*streamTry) Streaming() {}

// execute runs the command until the stream is committed to an attempt, or has
// failed for good.
func (s *clientStream) execute() {
	var t *streamTry
	err := errors.New("the call's goroutine was ended")
	defer func() {
		if err != nil {
			s.fail(err)
		} else {
			s.settle(t)
		}
	}()
	t, err = executeWhenReady(s.command, s)
}

// settle gives the stream its attempt for good.
func (s *clientStream) settle(t *streamTry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.sent = t, replay{}
	s.committed.Store(t)
	s.changed.Broadcast()
}

// fail ends a stream whose every attempt has failed.
func (s *clientStream) fail(err error) {
	last := s.culprit(s.caller, err)
	err = callError(err, last)
	s.deliver(last, err) // first, since the caller may read them once it has the error
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.sent = err, replay{}
	if last != nil {
		s.trailer = last.trailer
	}
	s.changed.Broadcast()
}

// runStream opens a stream, and sends on it what the caller has sent so far.
func runStream(ctx context.Context, s *clientStream) (*streamTry, error) {
	t := &streamTry{life: stream.Of(ctx), reading: make(chan struct{}, 1)}
	var options stream.Options
	if s.repeatable {
		t.verdict = make(chan error, 1)
		options.First = func() error { return s.offer(t) }
	}
	sending := s.begin(ctx, &t.try)
	if s.link.down() { // ctx has no deadline for the attempt
		s.link.awaitReconnection(ctx, s.cc, limitOf(ctx, s.command)/2)
	}
	s.mu.Lock()
	sent := s.sent
	s.mu.Unlock()

	var err error
	opts := append(s.options(&t.try), grpc.OnFinish(func(err error) { s.finished(t, err) }))
	t.ClientStream, err = s.streamer(sending, s.desc, s.cc, s.method, opts[:len(opts):len(opts)]...)
	if err == nil {
		t.opened = true
		err = sent.send(t.ClientStream)
	}
	if err != nil {
		return nil, s.judge(ctx, &t.try, err)
	}
	t.life.Open(options)
	return t, nil
}

// offer makes t the caller's attempt, and waits for its verdict.
func (s *clientStream) offer(t *streamTry) error {
	s.mu.Lock()
	s.current = t
	s.changed.Broadcast()
	s.mu.Unlock()
	select {
	case err := <-t.verdict:
		return err
	case <-t.life.Done():
		s.decide(t, t.life.Err())
		return <-t.verdict
	}
}

// finished is told by gRPC, perhaps under its lock, that t is over. A caller that
// has ended its context or closed the connection owes no further read.
func (s *clientStream) finished(t *streamTry, err error) {
	closed := status.Code(err) == codes.Canceled && s.cc != nil && s.cc.GetState() == connectivity.Shutdown
	if closed || err != nil && t.life.Err() != nil {
		go s.endUnread(t, err)
	}
}

func (s *clientStream) endUnread(t *streamTry, err error) {
	marked := command.Classified(err, command.Ignore)
	failed := s.decide(t, marked)
	if failed {
		return
	}
	s.mu.Lock()
	for s.committed.Load() == nil && s.err == nil {
		s.changed.Wait()
	}
	s.mu.Unlock()
	if s.committed.Load() == t {
		t.Trailer() // it waits until gRPC has written the outputs
		s.end(t, marked, s.shown(t, err))
	}
}
