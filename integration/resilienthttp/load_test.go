package resilienthttp_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// untuned is a client with no setting changed.
func untuned(t *testing.T, base http.RoundTripper) *client {
	reg := command.NewRegistry()
	c, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api", Base: base})
	require.NoError(t, err)
	return &client{Client: c, t: t, reg: reg}
}

// after answers 200 once d has passed.
func after(r *http.Request, d time.Duration) (*http.Response, error) {
	select {
	case <-time.After(d):
		return bare(200), nil
	case <-r.Context().Done():
		return nil, context.Cause(r.Context())
	}
}

// obliging reads a request, and takes as long as its header Takes says, or else 10 ms.
func obliging(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		readAll(r.Body)
	}
	d, err := time.ParseDuration(r.Header.Get("Takes"))
	if err != nil {
		d = 10 * time.Millisecond
	}
	return after(r, d)
}

// within gives req a deadline, unless d is 0.
func within(t *testing.T, req *http.Request, d time.Duration) *http.Request {
	if d == 0 {
		return req
	}
	ctx, cancel := context.WithTimeout(req.Context(), d)
	t.Cleanup(cancel)
	return req.WithContext(ctx)
}

// learn makes 200 quick calls. Their number takes the place of %d in the path.
func (c *client) learn(method, path string) {
	for i := range 200 {
		c.expect(request(c.t, method, nowhere+strings.ReplaceAll(path, "%d", fmt.Sprint(i)), nil), 200)
	}
}

// tally counts calls.
type tally struct{ calls, succeeded atomic.Int64 }

func (n *tally) call(c *client, req *http.Request, deadline time.Duration) {
	ctx, cancel := context.WithTimeout(req.Context(), deadline)
	defer cancel()
	code, _, _ := fetch(c, req.WithContext(ctx))
	n.calls.Add(1)
	if code == http.StatusOK {
		n.succeeded.Add(1)
	}
}

// work has each worker make one call after another for so long.
func work(workers int, d time.Duration, call func(worker int)) {
	var all sync.WaitGroup
	end := time.Now().Add(d)
	for worker := range workers {
		all.Go(func() {
			for time.Now().Before(end) {
				call(worker)
			}
		})
	}
	all.Wait()
}

// dice returns seeded numbers from 0 to 1, to any goroutine.
func dice() func() float64 {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return random.Float64()
	}
}
