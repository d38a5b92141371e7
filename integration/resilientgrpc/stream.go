package resilientgrpc

import (
	"context"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/timeout"
)

// Stream is a grpc.StreamClientInterceptor. Only the opening of a stream is
// protected. Once open it lives under ctx, holds no permit, and is never retried.
func (c *ClientInterceptors) Stream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
	streamer grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if isHealthCheck(method) {
		return streamer(ctx, desc, cc, method, opts...)
	}
	s := &streamCall{desc: desc, streamer: streamer}
	s.init(cc, method, opts)
	m, err := c.method(cc, method)
	if err == nil {
		var stream grpc.ClientStream
		if stream, err = s.open(ctx, m); err == nil {
			return stream, nil
		}
	}
	s.deliver(nil, err)
	return nil, err
}

type streamCall struct {
	rpc
	desc     *grpc.StreamDesc
	streamer grpc.Streamer
}

func (s *streamCall) open(ctx context.Context, m *method) (grpc.ClientStream, error) {
	repeat := adapter.Never
	if m.idempotent {
		repeat = adapter.InTurn
	}
	last, err := m.commands[repeat].Execute(ctx, s)
	if err != nil {
		return nil, callError(err, last)
	}
	last.stream.whenFinished(func(err error) { s.deliver(last, err) })
	return last.stream, nil
}

func (s *streamCall) run(ctx context.Context) (*try, error) {
	stream := &clientStream{oneReply: !s.desc.ServerStreams}
	t := &try{stream: stream}
	opts := s.inputs
	if len(s.outputs) > 0 {
		opts = append(s.options(t), grpc.OnFinish(stream.finish))
	}
	var err error
	ctx, stream.cancel = timeout.Keep(ctx)
	stream.ClientStream, err = s.streamer(ctx, s.desc, s.cc, s.method, opts[:len(opts):len(opts)]...)
	return t, t.fail(err)
}

// clientStream releases its context in each of the ways that end a stream.
type clientStream struct {
	grpc.ClientStream
	cancel   context.CancelFunc
	oneReply bool

	// A stream can finish before it is known to be the caller's.
	mu       sync.Mutex
	finished bool
	err      error
	notify   func(error)
}

func (s *clientStream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if err != nil || s.oneReply {
		s.cancel()
	}
	return err
}

func (s *clientStream) SendMsg(m any) error { return s.ended(s.ClientStream.SendMsg(m)) }

func (s *clientStream) Header() (metadata.MD, error) {
	header, err := s.ClientStream.Header()
	return header, s.ended(err)
}

// ended takes an error of SendMsg or Header. After io.EOF, RecvMsg has the status.
func (s *clientStream) ended(err error) error {
	if err != nil && err != io.EOF { //nolint:errorlint // gRPC returns it bare
		s.cancel()
	}
	return err
}

func (s *clientStream) finish(err error) {
	s.mu.Lock()
	notify := s.notify
	s.finished, s.err, s.notify = true, err, nil
	s.mu.Unlock()
	if notify != nil {
		notify(err)
	}
}

func (s *clientStream) whenFinished(notify func(error)) {
	s.mu.Lock()
	finished, err := s.finished, s.err
	if !finished {
		s.notify = notify
	}
	s.mu.Unlock()
	if finished {
		notify(err)
	}
}
