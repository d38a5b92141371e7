package resilienthttp_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/timeout"
)

// network can make the connections that are open go dead, with no sign of it.
type network struct {
	mu    sync.Mutex
	conns []*wire
}

// wire is a connection that loses what is written once it is dead, or blocks.
type wire struct {
	net.Conn
	dead, blocks atomic.Bool
	closed       context.Context
	close        context.CancelFunc
}

func (w *wire) Write(p []byte) (int, error) {
	switch {
	case w.blocks.Load():
		<-w.closed.Done()
	case w.dead.Load() && w.closed.Err() == nil:
		return len(p), nil
	}
	return w.Conn.Write(p)
}

func (w *wire) Close() error {
	defer w.close()
	return w.Conn.Close()
}

func (s *server) network(t *testing.T) *network {
	n := new(network)
	s.base().DialContext = func(ctx context.Context, kind, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, kind, addr)
		if err != nil {
			return nil, err
		}
		w := &wire{Conn: conn}
		w.closed, w.close = context.WithCancel(context.Background())
		n.mu.Lock()
		defer n.mu.Unlock()
		n.conns = append(n.conns, w)
		return w, nil
	}
	t.Cleanup(func() { n.each(func(w *wire) { w.Close() }) })
	return n
}

func (n *network) each(do func(*wire)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range n.conns {
		do(w)
	}
}

// wrapped hides what kind of transport s has, as tracing or OAuth does.
func (s *server) wrapped(t *testing.T, settings ...string) *client {
	return protect(t, resilienthttp.Options{Base: struct{ http.RoundTripper }{s.base()}}).set(settings...)
}

// recovers fails the test unless one of the next few POSTs gets through.
func (c *client) recovers(url string, within int) {
	c.t.Helper()
	for range within {
		_, _, err := fetch(c, request(c.t, http.MethodPost, url, strings.NewReader("text")))
		if err == nil {
			return
		}
		require.ErrorIs(c.t, err, timeout.ErrExceeded)
	}
	c.t.Fatalf("%d calls in a row failed", within)
}

func TestSilentHTTP2ConnectionIsLeftAndItsStreamsAreNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := overPipes(t, true, false, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				flush(w, "first")
				<-r.Context().Done()
			}
		})
		c.open(get(t, nowhere))
		p.each(func(w *wire) { w.dead.Store(true) })
		c.set("timeout.limit=1s").recovers(nowhere, 8)
		p.mu.Lock()
		defer p.mu.Unlock()
		require.NoError(t, p.conns[0].closed.Err(), "it might only have been slow")
	})
}

// A blocked write holds a lock, which would stop virtual time.
// overtaken returns a POST of body whose HTTP/2 connection gets its last request just before
// the POST's turn. If spare is set, another connection is open by then.
func overtaken(t *testing.T, s *server, body io.ReadCloser, spare bool) *http.Request {
	other := func(last bool) {
		req := get(t, s.URL)
		req.Close = last
		_, _, err := fetch(s.Client(), req)
		assert.NoError(t, err)
	}
	other(false)
	retire := sync.OnceFunc(func() {
		if other(true); spare {
			other(false)
		}
	})
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { retire() }}
	return request(t, http.MethodPost, s.URL, body).WithContext(httptrace.WithClientTrace(t.Context(), trace))
}

func TestPostThatMeetsARetiredHTTP2ConnectionIsSentOnceAndWhole(t *testing.T) {
	for _, spare := range []bool{false, true} {
		var j journal
		s := serve(t, true, func(_ http.ResponseWriter, r *http.Request, _ int64) {
			if r.Method == http.MethodPost {
				j.add(readAll(r.Body))
			}
		})
		b := bodyOf("text")
		s.protected(t).expect(overtaken(t, s, b, spare), 200)
		assert.Equal(t, []string{"text"}, j.all())
		eventually(t, func() bool { return b.closes.Load() == 1 })
	}
}

func TestBodyThatNetHTTPDropsAtARetiredConnectionIsClosedOnce(t *testing.T) {
	s := serve(t, true, func(w http.ResponseWriter, r *http.Request, _ int64) { _, _ = io.Copy(w, r.Body) })
	bodies := []*body{bodyOf("text")}
	req := overtaken(t, s, bodies[0], false)
	req.GetBody = func() (io.ReadCloser, error) {
		bodies = append(bodies, bodyOf("text"))
		return bodies[len(bodies)-1], nil
	}
	assert.Equal(t, "text", s.protected(t).expect(req, 200))
	require.Greater(t, len(bodies), 1)
	for _, b := range bodies {
		eventually(t, func() bool { return b.closes.Load() == 1 })
	}
}

func TestHTTP2ConnectionWhoseWritesBlockIsClosed(t *testing.T) {
	t.Parallel()
	s := serve(t, true, answer(200))
	n, c := s.network(t), s.wrapped(t, "circuit.mode=observe")
	c.expect(get(t, s.URL), 200)
	n.each(func(w *wire) { w.blocks.Store(true) })
	c.set("timeout.limit=1s")
	require.Eventually(t, func() bool {
		_, _, err := fetch(c, request(t, http.MethodPost, s.URL, bytes.NewReader(make([]byte, 1<<20))))
		return err == nil
	}, 3*patience, time.Millisecond)
}

// burst makes n calls that are all under way at once, if s answers with together(n).
func (c *client) burst(url string, n int) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			_, _, err := fetch(c, get(c.t, url+"/burst"))
			assert.NoError(c.t, err)
		})
	}
	calls.Wait()
}

func together(n int64) handler {
	var arrived atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/burst" {
			for full := (arrived.Add(1) + n - 1) / n * n; arrived.Load() < full && r.Context().Err() == nil; {
				time.Sleep(time.Millisecond)
			}
		}
		_, _ = io.WriteString(w, "text")
	}
}

func TestPoolOfDeadHTTP1ConnectionsIsLeftAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hits atomic.Int64
		c, p := overPipes(t, false, false, func(w http.ResponseWriter, r *http.Request) {
			hits.Add(1)
			quick(w, r)
		})
		c.burst("http://memory.test", 50)
		p.each(func(w *wire) { w.dead.Store(true) })
		c.set("timeout.limit=1100ms").recovers(nowhere, 8)
		assert.Less(t, hits.Load(), int64(60))
	})
}

func TestSlowRouteDoesNotCostAHostThatAnswersItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := overPipes(t, true, false, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-r.Context().Done()
			}
		})
		for range 40 {
			var slow sync.WaitGroup
			slow.Go(func() { _ = c.fails(within(t, get(t, nowhere+"slow"), 1100*time.Millisecond)) })
			synctest.Wait()
			c.expect(get(t, nowhere), 200)
			slow.Wait()
		}
		p.each(func(w *wire) { assert.Same(t, p.conns[0], w) })
	})
}

func TestDefaultTransportKeepsTheConnectionsOfABurst(t *testing.T) {
	s := serve(t, false, together(64))
	c := protect(t, resilienthttp.Options{})
	defer c.CloseIdleConnections()
	for range 30 {
		c.burst(s.URL, 64)
	}
	assert.LessOrEqual(t, s.dialled.Load(), int64(128))
}

func TestDefaultTransportIsWhatTheProgramHasMadeOfIt(t *testing.T) {
	s := serve(t, false, answer(200))
	c := protect(t, resilienthttp.Options{})
	defer c.CloseIdleConnections()
	stock := http.DefaultTransport.(*http.Transport)
	defer func() { http.DefaultTransport, stock.DisableKeepAlives = stock, false }()

	stock.DisableKeepAlives = true
	c.expect(get(t, s.URL), 200)
	c.expect(get(t, s.URL), 200)
	assert.EqualValues(t, 2, s.dialled.Load())

	http.DefaultTransport = memory(func(*http.Request) (*http.Response, error) { return bare(418), nil })
	c.expect(get(t, s.URL), 418)
}
