package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/events"
)

// misbehave answers in the way that the path names.
func misbehave(w http.ResponseWriter, r *http.Request, n int64) {
	readAll(r.Body)
	switch r.URL.Path {
	case "/flaky":
		w.WriteHeader(200 + int(n%2)*303)
	case "/busy":
		w.WriteHeader(http.StatusServiceUnavailable)
	case "/reset":
		panic(http.ErrAbortHandler)
	case "/stall", "/cancel":
		<-r.Context().Done()
	case "/half":
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	case "/unread":
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	_, _ = io.WriteString(w, "text")
}

func TestNoConnectionOrGoroutineIsLeftAfterMixedCalls(t *testing.T) {
	const calls, callers = 5000, 16 // for each protocol
	paths := strings.Fields("flaky flaky flaky busy reset stall cancel half unread" + strings.Repeat(" ok", 41))
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, misbehave)
		before := goleak.IgnoreCurrent()
		s.base().MaxIdleConnsPerHost = 2 * callers
		c := s.protected(t, "timeout.limit=60ms", "circuit.mode=observe", "retry.budget=0", "retry.max_attempts=2",
			"hedge.enabled=true", "hedge.delay=20ms")

		var next, opened, closed atomic.Int64
		newBody := func() io.ReadCloser {
			opened.Add(1)
			return &closeCounter{Reader: strings.NewReader("text"), total: &closed}
		}
		call := func(i int) {
			path, kind := paths[i%len(paths)], i/len(paths)%4
			req := request(t, []string{"GET", "PUT", "POST", "PUT"}[kind], s.URL+"/"+path, nil)
			if kind > 0 {
				req.Body = newBody()
			}
			if kind == 1 || kind == 2 {
				req.GetBody = func() (io.ReadCloser, error) { return newBody(), nil }
			}
			if path == "cancel" { // the others' context lives on, so only the transport can clean up after them
				ctx, cancel := context.WithCancel(req.Context())
				time.AfterFunc(time.Duration(i%7)*300*time.Microsecond, cancel)
				req = req.WithContext(ctx)
			}
			if resp, err := c.Do(req); err == nil {
				if path != "unread" {
					readAll(resp.Body)
				}
				resp.Body.Close()
			}
		}
		var running sync.WaitGroup
		for range callers {
			running.Go(func() {
				for i := next.Add(1); i <= calls; i = next.Add(1) {
					call(int(i))
				}
			})
		}
		running.Wait()

		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			c.CloseIdleConnections()
			assert.Zero(t, s.open.Load(), "connections")
			assert.Zero(t, c.stats().InFlight, "calls")
			assert.Zero(t, c.stats().Abandoned, "runs left behind")
			assert.Equal(t, opened.Load(), closed.Load(), "bodies")
		}, patience, time.Millisecond)
		goleak.VerifyNone(t, before)
		assert.EqualValues(t, calls, c.stats().Calls)
		for _, kind := range []events.Kind{events.CallSucceeded, events.CallCanceled, events.TimedOut, events.Retrying, events.Hedged} {
			assert.NotZero(t, c.stats().Count(kind), kind)
		}
	})
}

type closeCounter struct {
	io.Reader
	once  sync.Once
	total *atomic.Int64
}

func (c *closeCounter) Close() error {
	c.once.Do(func() { c.total.Add(1) })
	return nil
}
