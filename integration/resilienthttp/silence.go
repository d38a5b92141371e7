package resilienthttp

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/stream"
)

const (
	// minSilence is how long a host must have answered nothing before its connections
	// are doubted. It is also the least time between two retirements.
	minSilence = time.Second
	// watchFor is how long a host that answers is watched after its last timeout.
	watchFor = time.Minute
	// maxWatched bounds the hosts. To forget one costs one more timeout.
	maxWatched = 1024
)

// silence finds the hosts that have stopped answering. Their connections may be
// dead with no sign of it, and net/http would go on using them for many minutes.
//
// Only a host at which an attempt has timed out is watched, so while all is well
// a request takes no lock here.
type silence struct {
	watched atomic.Int32

	mu    sync.Mutex
	hosts *simplelru.LRU[string, *hostWatch]
}

// hostWatch has readings of the registry's clock.
type hostWatch struct {
	silent     bool
	since      time.Duration // when the first attempt of this silence was sent
	answered   time.Duration // the latest response
	timedOut   time.Duration // the latest attempt that got none
	nextRetire time.Duration
}

// doubt is what an attempt does about its host's connections.
type doubt uint8

const (
	noDoubt   doubt = iota
	dropIdle        // it passes over HTTP/1 connections that have lain idle
	retireToo       // and it is the last request on the connection that it gets
)

// doubt says what an attempt that is sent now should do.
func (s *silence) doubt(host string, now time.Duration) doubt {
	if s.watched.Load() == 0 {
		return noDoubt
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w, ok := s.hosts.Get(host)
	switch {
	case !ok || !w.silent || now-w.since < minSilence:
		return noDoubt
	case now < w.nextRetire:
		return dropIdle
	}
	w.nextRetire = now + minSilence
	return retireToo
}

// answered notes a response from host.
func (s *silence) answered(run *stream.Stream, host string) {
	if s.watched.Load() == 0 {
		return
	}
	now := run.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	w, ok := s.hosts.Peek(host)
	if !ok {
		return
	}
	w.silent, w.answered = false, now
	if now-w.timedOut > watchFor {
		s.hosts.Remove(host)
		s.watched.Store(int32(s.hosts.Len()))
	}
}

// failed notes that a run got err and no response.
// Only one that waited in vain is a sign of silence.
func (s *silence) failed(run *stream.Stream, host string, err error) {
	sent, now := run.Began(), run.Now()
	timeout, ok := errors.AsType[timeouter](errors.Join(context.Cause(run), err))
	waited := ok && timeout.Timeout() || run.Err() != nil && now-sent >= minSilence
	if !waited {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hosts == nil {
		s.hosts, _ = simplelru.NewLRU[string, *hostWatch](maxWatched, nil) // fails only for a size below 1
	}
	w, ok := s.hosts.Get(host)
	if !ok {
		w = new(hostWatch)
		s.hosts.Add(host, w)
		s.watched.Store(int32(s.hosts.Len()))
	}
	w.timedOut = now
	if !w.silent && sent >= w.answered {
		w.silent, w.since = true, sent
	}
}
