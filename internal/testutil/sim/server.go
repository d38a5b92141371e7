package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errFailed = errors.New("the server failed")
	errShed   = errors.New("the server is too busy")
)

// Server is a dependency. It queues without bound, unless it sheds load, and
// finishes work whose caller has gone, unless it is a pool.
type Server struct {
	// Workers is how many requests it works on at once; 0 means any number.
	Workers int
	// Pool makes it a connection pool: a caller whose context ends leaves its queue,
	// or frees its worker.
	Pool bool
	// Absent says how many of the workers are gone at a time. It may be nil.
	Absent func(t time.Duration) int
	// Answer decides on a request as the work on it begins.
	Answer func(Request) Answer
	// Sheds makes it fail a request at once if it holds this many; 0 means never.
	Sheds int
	// It does no work for Pause, from the onset.
	Pause time.Duration
	// Down says when it fails requests after a millisecond, without queueing them.
	Down func(t time.Duration) bool
}

// Request is what a server knows when it begins to work.
type Request struct {
	Now    time.Duration
	Held   int    // requests in the server, queued ones too
	Kind   string // of its caller
	Item   int    // its number among the calls of that kind, from 0
	Random *rand.Rand
}

// Answer is what becomes of a request.
type Answer struct {
	Work  time.Duration
	Fails bool
	Err   error // if set, it fails with this
	Hangs bool  // it is never answered, and takes no worker
}

type server struct {
	Server
	onset   time.Time
	seed    uint64
	held    atomic.Int64
	queue   chan *job
	stopped atomic.Bool
	workers sync.WaitGroup

	// Of the work during the incident:
	length                 time.Duration
	busy, finished, wanted atomic.Int64
}

type job struct {
	request Request
	done    chan error
	caller  context.Context
}

func (s Server) start(onset time.Time, length time.Duration, seed uint64) *server {
	running := &server{Server: s, onset: onset, length: length, seed: seed, queue: make(chan *job, 1<<18*min(s.Workers, 1))}
	for i := range s.Workers {
		running.workers.Go(func() { running.work(i) })
	}
	return running
}

func (s *server) stop() {
	s.stopped.Store(true)
	close(s.queue)
	s.workers.Wait()
}

func (s *server) now() time.Duration { return time.Since(s.onset) }

func (s *server) serve(ctx context.Context, c *Call) error {
	r := Request{Kind: c.Kind, Item: c.Item, Random: rand.New(rand.NewPCG(s.seed<<8|uint64(c.Sent), uint64(c.kind<<32+c.Item)*0x9e3779b97f4a7c15))}
	switch {
	case s.Down != nil && s.Down(s.now()):
		return sleep(ctx, time.Millisecond, errFailed)
	case s.Sheds > 0 && s.held.Load() >= int64(s.Sheds):
		return sleep(ctx, 200*time.Microsecond, errShed)
	case s.Workers == 0:
		a := s.answer(r)
		if a.Hangs {
			<-ctx.Done()
			return ctx.Err()
		}
		return sleep(ctx, a.Work, a.err())
	}
	j := &job{request: r, done: make(chan error, 1), caller: ctx}
	s.held.Add(1)
	s.queue <- j
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *server) work(worker int) {
	for !s.stopped.Load() {
		if s.Absent != nil && worker < s.Absent(s.now()) {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		j, ok := <-s.queue
		if !ok {
			return
		}
		if s.Pool && j.caller.Err() != nil {
			s.held.Add(-1)
			continue
		}
		a := s.answer(j.request)
		began := s.now()
		if s.Pool {
			a.Hangs = sleep(j.caller, a.Work, nil) != nil || a.Hangs
		} else {
			time.Sleep(a.Work)
		}
		s.count(began, j.caller.Err() == nil)
		s.held.Add(-1)
		if !a.Hangs {
			j.done <- a.err()
		}
	}
}

// count takes a piece of work that has just been finished.
func (s *server) count(began time.Duration, wanted bool) {
	during := min(s.now(), s.length) - max(began, 0)
	if during <= 0 {
		return
	}
	s.busy.Add(int64(during))
	s.finished.Add(1)
	if wanted {
		s.wanted.Add(1)
	}
}

// served is [Result.Served].
func (s *server) served() float64 {
	busy := float64(s.busy.Load()) / float64(s.Workers) / float64(s.length)
	return busy * float64(s.wanted.Load()) / float64(s.finished.Load())
}

// answer decides on a request, and stretches its work over the pause.
func (s *server) answer(r Request) Answer {
	now := s.now()
	r.Now, r.Held = now, int(s.held.Load())
	a := s.Answer(r)
	if now < s.Pause && now+a.Work > 0 {
		a.Work += s.Pause - max(now, 0)
	}
	return a
}

func (a Answer) err() error {
	if a.Fails && a.Err == nil {
		return errFailed
	}
	return a.Err
}

// sleep returns err after d, or ctx's error if that comes first.
func sleep(ctx context.Context, d time.Duration, err error) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
