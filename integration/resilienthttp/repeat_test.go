package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/timeout"
)

func TestServerSeesTheWholeBodyOnEachAttemptAndRedirect(t *testing.T) {
	payload := strings.Repeat("0123456789", 20000)
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, codes := range [][]int{{503, 200}, {503, 307, 503, 200}} {
			var seen journal
			s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, n int64) {
				seen.add(fmt.Sprint(readAll(r.Body) == payload))
				w.Header().Set("Location", "/moved")
				w.WriteHeader(codes[n-1])
			})
			s.protected(t).expect(request(t, http.MethodPut, s.URL, strings.NewReader(payload)), 200)
			assert.Equal(t, strings.Repeat("true", len(codes)), strings.Join(seen.all(), ""))
		}
	})
}

func TestBodyWithNoGetBodyIsNeverDelayedAndAPostOfItIsSentOnce(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		arrived := make(chan struct{})
		s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
			_, _ = io.CopyN(io.Discard, r.Body, 5)
			close(arrived)
			rest := readAll(r.Body)
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, rest)
		})
		pr, pw := io.Pipe()
		go func() {
			_, _ = io.WriteString(pw, "first")
			<-arrived // a transport that buffered would wait for ever
			_, _ = io.WriteString(pw, "second")
			pw.Close()
		}()
		b := &body{Reader: pr}
		assert.Equal(t, "second", s.protected(t).expect(request(t, http.MethodPost, s.URL, b), 503))
		assert.EqualValues(t, 1, s.hits.Load())
		eventually(t, func() bool { return b.closes.Load() == 1 })
	})
}

func TestCommittedPostIsSentOnceUnlessTheCallerSaysItIsSafe(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for name, c := range map[string]struct {
			mark func(*http.Request) *http.Request
			sent int
		}{
			"plain":     {func(r *http.Request) *http.Request { return r }, 1},
			"empty key": {func(r *http.Request) *http.Request { r.Header.Set("Idempotency-Key", ""); return r }, 1},
			"key":       {func(r *http.Request) *http.Request { r.Header.Set("Idempotency-Key", "k"); return r }, 3},
			"opt-in":    {func(r *http.Request) *http.Request { return r.WithContext(resilienthttp.Idempotent(r.Context())) }, 3},
		} {
			s := serve(t, h2, func(_ http.ResponseWriter, r *http.Request, _ int64) {
				assert.Equal(t, "pay", readAll(r.Body))
				panic(http.ErrAbortHandler)
			})
			err := s.protected(t, "retry.enabled=true").fails(c.mark(request(t, http.MethodPost, s.URL, strings.NewReader("pay"))))
			assert.EqualValues(t, c.sent, s.hits.Load(), name)
			assert.False(t, command.NotRun(err), name)
		}
	})
}

func TestWhatIsRetriedAndHedgedWhateverTheSettings(t *testing.T) {
	for _, c := range []struct {
		method, key     string
		oneShot, optIn  bool
		retried, hedged bool
	}{
		{method: "GET", retried: true, hedged: true},
		{method: "HEAD", retried: true, hedged: true},
		{method: "OPTIONS", retried: true, hedged: true},
		{method: "PUT", retried: true, hedged: true},
		{method: "DELETE", retried: true, hedged: true},
		{method: "POST", optIn: true, retried: true, hedged: true},
		{method: "POST", key: "k", retried: true},
		{method: "POST"},
		{method: "PATCH"},
		{method: "LOCK"},
		{method: "PUT", oneShot: true, retried: true, hedged: true},
		{method: "POST", oneShot: true, key: "k", retried: true},
		{method: "POST", oneShot: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			cl := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				sent.Add(1)
				assert.Equal(t, "text", readAll(r.Body))
				return stall(r)
			})}).set("retry.enabled=true", "hedge.enabled=true", "hedge.delay=10ms")
			req := request(t, c.method, nowhere, strings.NewReader("text"))
			if req.Header.Set("Idempotency-Key", c.key); c.oneShot {
				req.GetBody = nil
			}
			if c.optIn {
				req = req.WithContext(resilienthttp.Idempotent(req.Context()))
			}
			require.ErrorIs(t, cl.fails(req), timeout.ErrExceeded)
			st := cl.stats()
			assert.Equal(t, c.retried, st.Count(events.Retrying) > 0, "%+v", c)
			assert.Equal(t, c.hedged, st.Count(events.Hedged) > 0, "%+v", c)
			assert.EqualValues(t, 1+st.Count(events.Retrying)+st.Count(events.Hedged), sent.Load(), "%+v", c)
		})
	}
}

func TestHedgeWinsWithALiveBodyAndTheLoserIsCancelled(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		lost := make(chan struct{})
		s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, n int64) {
			text := readAll(r.Body)
			if n == 1 {
				<-r.Context().Done()
				close(lost)
				return
			}
			w.(http.Flusher).Flush()
			<-lost
			_, _ = io.WriteString(w, text)
		})
		c := s.protected(t, "hedge.enabled=true", "hedge.delay=5ms")
		assert.Equal(t, "text", c.expect(request(t, http.MethodPut, s.URL, strings.NewReader("text")), 200))
		assert.EqualValues(t, 1, c.stats().Count(events.Hedged))
	})
}

func TestRequestThatNeverLeftIsSentAgain(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		once := bodyOf("pay")
		for _, b := range []io.Reader{strings.NewReader("pay"), once} {
			s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) { _, _ = io.WriteString(w, readAll(r.Body)) })
			dials := s.failDials(t, 2)
			assert.Equal(t, "pay", s.protected(t).expect(request(t, http.MethodPost, s.URL, b), 200))
			assert.EqualValues(t, 3, dials.Load())
			assert.EqualValues(t, 1, s.hits.Load())
		}
		eventually(t, func() bool { return once.closes.Load() == 1 })
	})
}

func TestDialErrorProvesNothingOnceWrappedOrTheBodyWasRead(t *testing.T) {
	dial := &net.OpError{Op: "dial", Err: errors.New("refused")}
	for _, base := range []memory{
		func(*http.Request) (*http.Response, error) { return nil, fmt.Errorf("after a redirect: %w", dial) },
		func(r *http.Request) (*http.Response, error) { _, _ = r.Body.Read(make([]byte, 1)); return nil, dial },
	} {
		c := protect(t, resilienthttp.Options{Base: base})
		require.ErrorIs(t, c.fails(request(t, http.MethodPost, nowhere, bodyOf("pay"))), dial)
		assert.Zero(t, c.stats().Count(events.Retrying))
	}
}

func TestRequestBodyIsClosedOnceOnEveryPath(t *testing.T) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for name, arrange := range map[string]func(*server, *client, *http.Request){
		"success":      func(*server, *client, *http.Request) {},
		"open circuit": func(_ *server, c *client, _ *http.Request) { c.set("circuit.mode=force_open") },
		"failed dials": func(s *server, _ *client, _ *http.Request) { s.failDials(t, 100) },
		"ended":        func(_ *server, _ *client, r *http.Request) { *r = *r.WithContext(ended) },
		"no URL":       func(_ *server, _ *client, r *http.Request) { r.URL = nil },
		"malformed":    func(_ *server, _ *client, r *http.Request) { r.Header.Set("A B", "c") },
		"fallback":     func(_ *server, _ *client, r *http.Request) { r.URL.Path = "/down" },
	} {
		for _, replayable := range []bool{false, true} {
			s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
				if readAll(r.Body); r.URL.Path == "/down" {
					w.WriteHeader(http.StatusBadGateway)
				}
			})
			c := protect(t, resilienthttp.Options{Base: s.base(), Fallback: func(_ *http.Request, cause error) (*http.Response, error) {
				if name == "fallback" {
					return &http.Response{StatusCode: http.StatusAccepted}, nil
				}
				return nil, cause
			}})
			b := bodyOf("text")
			req := request(t, http.MethodPut, s.URL, b)
			if replayable {
				req.GetBody = func() (io.ReadCloser, error) { return bodyOf("text"), nil }
			}
			arrange(s, c, req)
			resp, err := c.Transport.RoundTrip(req)
			if assert.Equal(t, name == "success" || name == "fallback", err == nil, name); err == nil {
				resp.Body.Close()
			}
			eventually(t, func() bool { return b.closes.Load() > 0 })
			assert.EqualValues(t, 1, b.closes.Load(), name)
		}
	}
}

func TestStalledUploadTimesOutAndFreesItsPermit(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, func(_ http.ResponseWriter, r *http.Request, _ int64) { readAll(r.Body) })
		c := s.protected(t, "timeout.limit=50ms")
		pr, pw := io.Pipe()
		require.ErrorIs(t, c.fails(request(t, http.MethodPost, s.URL, pr)), timeout.ErrExceeded)
		_, err := pw.Write([]byte("late"))
		require.ErrorIs(t, err, io.ErrClosedPipe)
		eventually(t, func() bool { return c.stats().InFlight == 0 })
	})
}

func TestCallersBrokenBodyDoesNotCountAgainstTheHost(t *testing.T) {
	broken := errors.New("disk failed")
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		readAll(r.Body)
		w.WriteHeader(http.StatusBadGateway)
	})
	c := s.protected(t, "circuit.min_calls=2")
	for range 3 {
		require.ErrorContains(t, c.fails(request(t, http.MethodPut, s.URL, iotest.ErrReader(broken))), broken.Error())
	}
	assert.Equal(t, circuit.Closed, c.stats().Circuit)

	req := request(t, http.MethodPut, s.URL, strings.NewReader("text"))
	req.GetBody = func() (io.ReadCloser, error) { return nil, broken }
	require.ErrorIs(t, c.fails(req), broken)
	assert.EqualValues(t, 1, c.stats().Count(events.Retrying))
}

func TestCallersRequestIsNeitherChangedNorReadAfterTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			r.Header.Add("Signature", "s")
			r.URL.Path += "/signed"
			time.Sleep(time.Hour) // deaf to its context
			assert.Equal(t, http.Header{"Mine": {"1"}, "Signature": {"s"}}, r.Header)
			return response(200, http.NoBody), nil
		})}).set("hedge.enabled=true", "hedge.delay=1s")
		req := request(t, http.MethodPut, nowhere, strings.NewReader("text"))
		req.Header.Set("Mine", "1")
		sent, ctx := req.Body, req.Context()
		require.ErrorIs(t, c.fails(req), timeout.ErrExceeded)
		assert.Equal(t, http.Header{"Mine": {"1"}}, req.Header)
		assert.Equal(t, nowhere, req.URL.String())
		assert.True(t, sent == req.Body && ctx == req.Context())
		req.Header.Set("Mine", "2")
		time.Sleep(2 * time.Hour)
	})
}
