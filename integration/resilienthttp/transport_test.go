package resilienthttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

func TestWhichStatusesAreFailures(t *testing.T) {
	for code, attempts := range map[int]int{
		200: 1, 204: 1, 304: 1, 400: 1, 401: 1, 404: 1, 409: 1, 501: 1, 505: 1, 511: 1,
		408: 3, 429: 3, 500: 3, 502: 3, 503: 3, 504: 3, 599: 3,
	} {
		s := serve(t, false, answer(code))
		c := s.protected(t)
		c.expect(get(t, s.URL), code)
		assert.EqualValues(t, attempts, s.hits.Load(), code)
		assert.EqualValues(t, 1, s.dialled.Load(), code)
		assert.Equal(t, attempts == 1 && code <= 501, c.stats().Succeeded == 1, code)
	}
}

func TestDeadHostDoesNotCutOffTheRest(t *testing.T) {
	dead, live := serve(t, false, answer(500)), serve(t, false, answer(200))
	c := live.protected(t, "circuit.min_calls=3")
	c.expect(get(t, dead.URL), 500)
	require.ErrorIs(t, c.fails(get(t, dead.URL)), circuit.ErrOpen)
	c.expect(get(t, live.URL), 200)
	assert.Len(t, c.stats().Partitions, 2)
}

func TestCertificateErrorsAreNotRetried(t *testing.T) {
	secure, cleartext := serve(t, true, answer(200)), serve(t, false, answer(200))
	c := cleartext.protected(t) // which trusts no test certificate
	var refused *tls.CertificateVerificationError
	err := c.fails(get(t, secure.URL))
	require.ErrorAs(t, err, &refused)
	assert.False(t, retrypolicy.IsPermanent(err), "a mark of ours must not steer the caller's own retries")
	require.ErrorIs(t, c.fails(get(t, strings.Replace(cleartext.URL, "http:", "https:", 1))), http.ErrSchemeMismatch)
	assert.Zero(t, c.stats().Count(events.Retrying))
	assert.EqualValues(t, 2, c.stats().Failed)
}

func TestMalformedRequestsAreNeitherRetriedNorCounted(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, func(_ http.ResponseWriter, r *http.Request, _ int64) { readAll(r.Body) })
		c := s.protected(t, "circuit.min_calls=1")
		for name, spoil := range map[string]func(*http.Request){
			"scheme":       func(r *http.Request) { r.URL.Scheme = "htp" },
			"no host":      func(r *http.Request) { r.URL.Host = "" },
			"method":       func(r *http.Request) { r.Method = "G T" },
			"header name":  func(r *http.Request) { r.Header.Set("A B", "c") },
			"header value": func(r *http.Request) { r.Header.Set("A", "b\n") },
			"no header":    func(r *http.Request) { r.Header = nil },
			"trailer":      func(r *http.Request) { r.Trailer = http.Header{"A B": {"c"}} },
			"length":       func(r *http.Request) { r.ContentLength = 2 },
		} {
			req := request(t, http.MethodPut, s.URL, strings.NewReader("text"))
			spoil(req)
			resp, err := c.Transport.RoundTrip(req)
			if err == nil { // a server may answer before the body's end, and an open HTTP/2 connection takes any method
				resp.Body.Close()
				require.Contains(t, []string{"length", "method"}, name)
			}
			require.Zero(t, c.stats().Count(events.Retrying), "%s: %v", name, err)
			require.Equal(t, circuit.Closed, c.stats().Circuit, "%s: %v", name, err)
		}
	})
}

func TestOwnRuleSeesTheRequestAndDecides(t *testing.T) {
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Connection", "close")
		w.WriteHeader(map[string]int{"/eventual": 404, "/report": 500, "/fatal": 500, "/other": 500}[r.URL.Path])
	})
	c := protect(t, resilienthttp.Options{Base: s.base(), Judge: func(req *http.Request, resp *http.Response, err error) error {
		switch req.URL.Path {
		case "/eventual":
			return errors.New("not there yet")
		case "/report", "/drop":
			return nil
		case "/fatal":
			return retrypolicy.Permanent(errors.New("fatal"))
		}
		return resilienthttp.Judge(req, resp, err)
	}})
	for path, attempts := range map[string]int{"/eventual": 3, "/report": 1, "/drop": 1, "/fatal": 1, "/other": 3} {
		s.hits.Store(0)
		_, _, err := fetch(c, get(t, s.URL+path))
		assert.Equal(t, path == "/drop", err != nil, path)
		assert.EqualValues(t, attempts, s.hits.Load(), path)
	}
	assert.EqualValues(t, 2, c.stats().Succeeded)
}

func TestFallbackAnswersDeclinesOrFails(t *testing.T) {
	own, shared := errors.New("no copy"), &http.Response{StatusCode: http.StatusAccepted}
	var last *body
	c := protect(t, resilienthttp.Options{
		Base: memory(func(*http.Request) (*http.Response, error) {
			last = bodyOf("busy")
			return response(503, last), nil
		}),
		Fallback: func(req *http.Request, cause error) (*http.Response, error) {
			assert.Equal(t, &resilienthttp.StatusError{Code: 503}, errors.Unwrap(cause))
			switch req.URL.Path {
			case "/answer":
				return shared, nil
			case "/fail":
				return nil, own
			case "/nothing":
				return nil, nil
			}
			return nil, cause
		},
	})
	req := get(t, nowhere+"answer")
	resp, err := c.Do(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, "202 Accepted", resp.Status)
	assert.NotNil(t, resp.Header)
	assert.Same(t, req, resp.Request)
	assert.Equal(t, &http.Response{StatusCode: http.StatusAccepted}, shared)
	assert.EqualValues(t, 1, last.closes.Load())

	assert.Equal(t, "busy", c.expect(get(t, nowhere+"decline"), 503))
	require.ErrorIs(t, c.fails(get(t, nowhere+"fail")), own)
	assert.EqualValues(t, 1, last.closes.Load())
	require.ErrorContains(t, c.fails(get(t, nowhere+"nothing")), "neither a response nor an error")
}

func TestTimeoutLooksLikeOneOfNetHTTP(t *testing.T) {
	for _, inline := range []string{"false", "true"} {
		synctest.Test(t, func(t *testing.T) {
			c := protect(t, resilienthttp.Options{Base: memory(stall)}).set("timeout.inline=" + inline)
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				err := c.fails(request(t, method, nowhere, nil))
				require.ErrorIs(t, err, timeout.ErrExceeded)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				assert.True(t, os.IsTimeout(err))
			}
		})
	}
}

func TestStalledServerIsATimeoutAndNoCancellation(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, func(_ http.ResponseWriter, r *http.Request, _ int64) { <-r.Context().Done() })
		for _, inline := range []string{"false", "true"} {
			err := s.protected(t, "timeout.limit=50ms", "timeout.inline="+inline).fails(get(t, s.URL))
			require.ErrorIs(t, err, timeout.ErrExceeded)
			require.NotErrorIs(t, err, context.Canceled)
		}
	})
}

func TestBrokenBaseIsAnError(t *testing.T) {
	c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			panic("broken")
		}
		return nil, nil
	})})
	require.ErrorContains(t, c.fails(get(t, nowhere)), "neither a response nor an error")
	var panicked *command.PanicError
	require.ErrorAs(t, c.fails(request(t, http.MethodPost, nowhere, nil)), &panicked)
}

func TestCallersWithDifferentCredentialsNeverShareAResponse(t *testing.T) {
	var together sync.WaitGroup
	together.Add(2)
	s := serve(t, true, func(w http.ResponseWriter, r *http.Request, n int64) {
		if n <= 2 {
			together.Done()
			together.Wait()
		}
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})
	c := s.protected(t, "cache.enabled=true", "collapser.enabled=true", "collapser.window=1m")
	var callers sync.WaitGroup
	for _, token := range []string{"Bearer a", "Bearer b"} {
		callers.Go(func() {
			for range 2 {
				req := get(t, s.URL)
				req.Header.Set("Authorization", token)
				_, text, err := fetch(c, req)
				assert.NoError(t, err)
				assert.Equal(t, token, text)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 4, s.hits.Load())
}

func TestEventsAndStatisticsHoldNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			switch r.URL.Path {
			case "/busy":
				return response(503, bodyOf("secret")), nil
			case "/stall":
				<-r.Context().Done()
			}
			return nil, &url.Error{Op: "Get", URL: r.URL.String(), Err: io.ErrUnexpectedEOF} // as a client inside Base would
		})}).set("circuit.min_calls=9")
		var seen journal
		defer c.reg.Events().Observe(func(_ context.Context, e events.Event) { seen.add(fmt.Sprintf("%+v %v", e, e.Err)) })()
		for _, path := range []string{"/busy", "/drop", "/stall", "/rejected"} {
			req := get(t, "http://user:secret@memory.test"+path+"?token=secret")
			req.Header.Set("Authorization", "Bearer secret")
			_, _, _ = fetch(c, req)
		}
		text := fmt.Sprintf("%v %+v", seen.all(), c.stats())
		assert.Contains(t, text, `Get "http://memory.test/drop": unexpected EOF`)
		assert.Contains(t, text, "circuit open")
		assert.NotContains(t, text, "secret")
		assert.NotContains(t, text, "token")
	})
}

func TestRequestsNameTheirCommands(t *testing.T) {
	s := serve(t, false, answer(500))
	c := protect(t, resilienthttp.Options{
		Base:     s.base(),
		Group:    "backend",
		Settings: func(s *config.Settings) { s.Retry.MaxAttempts = 2 },
		NameFunc: func(r *http.Request) string { return r.Header.Get("Route") },
	})
	require.NoError(t, c.reg.Declare("declared", func(s *config.Settings) { s.Retry.Enabled, s.Retry.MaxAttempts = true, 4 }))
	for route, attempts := range map[string]int{"": 2, "api": 2, "search": 2, "declared": 4} {
		s.hits.Store(0)
		req := get(t, s.URL)
		req.Header.Set("Route", route)
		c.expect(req, 500)
		assert.EqualValues(t, attempts, s.hits.Load(), route)
	}
	assert.Equal(t, []string{"api", "declared", "search"}, c.reg.Names())
	assert.Equal(t, "backend", command.Must(c.reg.Stats("search")).Group)

	req := get(t, s.URL)
	req.Header.Set("Route", "*")
	require.ErrorContains(t, c.fails(req), "Options.NameFunc")
}

func TestOptionsAreChecked(t *testing.T) {
	reg := command.NewRegistry()
	_, err := resilienthttp.NewClient(nil, resilienthttp.Options{Name: "api"})
	require.ErrorContains(t, err, "registry is nil")
	_, err = resilienthttp.NewClient(reg, resilienthttp.Options{})
	require.ErrorContains(t, err, "name is empty")
	_, err = resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api", Settings: func(s *config.Settings) { s.Bulkhead.Limit = -1 }})
	require.ErrorContains(t, err, "bulkhead.limit")
	assert.Empty(t, reg.Names())

	_, err = resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api", Settings: func(s *config.Settings) { s.Retry.Enabled = false }})
	require.NoError(t, err)
	_, err = resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api"})
	require.NoError(t, err, "a second client inherits")
	assert.False(t, command.Must(reg.Settings("api")).Retry.Enabled)
	_, err = resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api", Settings: func(s *config.Settings) { s.Retry.MaxAttempts = 9 }})
	require.ErrorContains(t, err, "disagrees")
}
