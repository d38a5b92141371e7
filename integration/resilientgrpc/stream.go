package resilientgrpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/resilient/resilient/command"
)

// clientStream is a stream as its caller sees it, across its attempts.
//
// Invariant: it is committed to an attempt before the caller is given anything of
// that attempt, and an attempt that has failed is never committed to.
type clientStream struct {
	rpc
	desc       *grpc.StreamDesc
	streamer   grpc.Streamer
	command    *command.Command[*clientStream, *streamTry]
	repeatable bool

	// committed is the attempt that the stream will end with, once that is known.
	committed atomic.Pointer[streamTry]
	finish    sync.Once // delivers the outputs

	mu      sync.Mutex
	changed sync.Cond
	current *streamTry
	sent    replay
	err     error // why every attempt failed
	trailer metadata.MD
}

// attempt returns the attempt to use, and waits while there is a retry. It
// returns the call's error if there will be none.
func (s *clientStream) attempt() (*streamTry, error) {
	if t := s.committed.Load(); t != nil {
		return t, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.awaitAttempt()
}

// awaitAttempt is attempt with the lock held.
func (s *clientStream) awaitAttempt() (*streamTry, error) {
	for s.err == nil && s.committed.Load() == nil && s.current.decided {
		s.changed.Wait()
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.current, nil
}

// decide fails t with err, or with nil commits the stream to it. Only the first
// decision counts. It reports whether t has failed.
func (s *clientStream) decide(t *streamTry, err error) (failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.repeatable && !t.decided {
		t.decided, t.failed = true, err != nil
		t.verdict <- err
	}
	return t.failed
}

// commit rules out any further attempt, unless t has failed already. It reports
// whether t is the stream's for good.
func (s *clientStream) commit(t *streamTry) bool {
	if s.committed.Load() == t {
		return true
	}
	s.decide(t, nil)
	now, _ := s.attempt()
	return now == t
}

// end ends the call with its committed attempt t. The command gets the error
// marked, and the caller's outputs get shown.
func (s *clientStream) end(t *streamTry, marked, shown error) {
	defer func() { _ = t.life.End(marked) }()
	s.finish.Do(func() { s.deliver(&t.try, shown) })
}

// RecvMsg implements grpc.ClientStream.
func (s *clientStream) RecvMsg(m any) error {
	for {
		t, err := s.attempt()
		if err != nil {
			return err
		}
		kept, err := s.receive(t, m)
		if kept {
			return err
		}
	}
}

// receive reads from t. It reports whether the result is the caller's, and not
// that of an attempt which has failed.
func (s *clientStream) receive(t *streamTry, m any) (kept bool, err error) {
	t.reading <- struct{}{}
	defer func() { <-t.reading }()
	if t.err != nil {
		return s.committed.Load() == t, s.shown(t, t.err)
	}
	t.life.BeginRead()
	err = t.RecvMsg(m)
	t.life.EndRead(err == nil)
	if err != nil && err != io.EOF { //nolint:errorlint // gRPC returns it bare
		return s.receiveFailed(t, err)
	}
	t.wire.answered()
	kept = s.commit(t)
	t.received = t.received || kept
	if kept && (err != nil || !s.desc.ServerStreams) {
		t.err = io.EOF
		s.end(t, nil, nil)
	}
	return kept, err
}

// receiveFailed is the rest of receive for a read that failed with err.
func (s *clientStream) receiveFailed(t *streamTry, err error) (kept bool, shown error) {
	if t.received {
		s.effects.Accepted()
	}
	marked := s.judge(t.life, &t.try, err)
	s.decide(t, marked)
	kept, shown = s.commit(t), s.shown(t, t.err)
	if kept {
		s.end(t, marked, shown)
	}
	return kept, shown
}

// shown returns t's error err for the caller. gRPC says Canceled of a stream that
// one of our time limits has cut off.
func (s *clientStream) shown(t *streamTry, err error) error {
	cause := context.Cause(t.life)
	if status.Code(err) == codes.Canceled && s.caller.Err() == nil && errors.Is(cause, context.DeadlineExceeded) {
		return callError(cause, nil)
	}
	return asRun(err)
}

// Header implements grpc.ClientStream. Headers commit the stream.
func (s *clientStream) Header() (metadata.MD, error) {
	for t, _ := s.attempt(); t != nil; {
		now, header, err := s.awaitHeader(t)
		if now == t {
			return header, asRun(err)
		}
		t = now
	}
	return nil, nil //nolint:nilnil // as in gRPC, RecvMsg has the status
}

// awaitHeader waits until t has headers or has ended without. It returns the
// attempt to use from then on, or nil if the call has failed, and t's headers.
func (s *clientStream) awaitHeader(t *streamTry) (now *streamTry, header metadata.MD, err error) {
	header, err = t.timedHeader()
	switch {
	case err != nil && err != io.EOF: //nolint:errorlint // gRPC returns it bare
		s.failHere(t, err)
	case header != nil:
		t.wire.answered()
		s.commit(t)
	case s.committed.Load() != t:
		_, _ = s.receive(t, new(emptypb.Empty)) // with no headers there is no message, only a status
	}
	now, _ = s.attempt()
	return now, header, err
}

// timedHeader waits for t's headers, under the limits on a read.
func (t *streamTry) timedHeader() (metadata.MD, error) {
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
		t.life.BeginRead()
		defer t.life.EndRead(false)
	default: // RecvMsg is waiting under those limits
	}
	return t.Header()
}

// failHere ends the call with an error of SendMsg or Header. The server's errors
// come from RecvMsg, so this one was made on our side. It reports whether t is the
// stream's attempt; if not, it does nothing.
func (s *clientStream) failHere(t *streamTry, err error) (kept bool) {
	kept = s.commit(t)
	if kept {
		s.end(t, command.Classified(err, command.Ignore), asRun(err))
	}
	return kept
}

// Trailer implements grpc.ClientStream.
func (s *clientStream) Trailer() metadata.MD {
	if t := s.committed.Load(); t != nil {
		return t.Trailer()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trailer
}

// Context implements grpc.ClientStream. As in gRPC, it commits the stream.
func (s *clientStream) Context() context.Context {
	for {
		t, err := s.attempt()
		if err != nil {
			return s.current.Context()
		}
		kept := s.commit(t)
		if kept {
			return t.Context()
		}
	}
}
