package resilientgrpc

import "io"

// SendMsg implements grpc.ClientStream.
func (s *clientStream) SendMsg(m any) error {
	t := s.committed.Load()
	if t == nil {
		t = s.record(m)
	}
	if t == nil {
		return s.sendEnded()
	}
	err := t.SendMsg(m)
	switch {
	case err == nil:
		return nil
	case err != io.EOF: //nolint:errorlint // gRPC returns it bare
		kept := s.failHere(t, err)
		if kept {
			return asRun(err)
		}
	case s.committed.Load() == t:
		return err
	}
	now, _, _ := s.awaitHeader(t)
	if now == nil || now == t {
		return s.sendEnded()
	}
	return nil // another attempt has sent m
}

// sendEnded is what SendMsg returns once the stream is over: RecvMsg has the status.
func (s *clientStream) sendEnded() error {
	if s.desc.ClientStreams {
		return io.EOF
	}
	return nil // generated code would give up the stream
}

// record keeps m for later attempts, or else commits the stream. It returns the
// attempt on which to send m, or nil if the call has failed.
func (s *clientStream) record(m any) *streamTry {
	for {
		s.mu.Lock()
		t, _ := s.awaitAttempt()
		done := t == nil || s.committed.Load() == t || s.sent.add(m)
		s.mu.Unlock()
		if !done {
			done = s.commit(t)
		}
		if done {
			return t
		}
	}
}

// CloseSend implements grpc.ClientStream.
func (s *clientStream) CloseSend() error {
	s.mu.Lock()
	t, _ := s.awaitAttempt()
	s.sent.closed = true
	s.mu.Unlock()
	if t == nil {
		return nil
	}
	return asRun(t.CloseSend())
}
