package main

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// server has 4 workers that take 20 ms, so it serves 200 requests a second. Like
// most servers, it queues the rest, and finishes work whose caller has gone.
type server struct {
	*httptest.Server
	workers  chan struct{}
	closed   chan struct{}
	failing  atomic.Pointer[float64]
	requests atomic.Int64
}

func newServer() *server {
	s := &server{workers: make(chan struct{}, 4), closed: make(chan struct{})}
	s.Server = httptest.NewServer(s)
	return s
}

// begin makes the server fail a share of requests, and counts them anew.
func (s *server) begin(failing float64) {
	s.failing.Store(&failing)
	s.requests.Store(0)
}

func (s *server) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	n := float64(s.requests.Add(1))
	select {
	case s.workers <- struct{}{}:
	case <-s.closed:
		return
	}
	time.Sleep(20 * time.Millisecond)
	<-s.workers
	if _, draw := math.Modf(n * math.Phi); draw < *s.failing.Load() { // evenly spread, and the same for both clients
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "21.5 °C")
}

// Close drops the requests that are queued, and stops the server.
func (s *server) Close() {
	close(s.closed)
	s.Server.Close()
}
