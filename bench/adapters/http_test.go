package adapters

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// transports runs bench over each stack around base.
func transports(b *testing.B, base http.RoundTripper, bench func(*testing.B, http.RoundTripper)) {
	retryable := retryablehttp.NewClient()
	retryable.HTTPClient, retryable.Logger, retryable.RetryMax = &http.Client{Transport: base}, nil, 2
	ours := func(settings func(*config.Settings)) http.RoundTripper {
		return command.Must(resilienthttp.NewTransport(command.NewRegistry(), resilienthttp.Options{Name: "bench", Base: base, Settings: settings}))
	}
	for _, stack := range []struct {
		name      string
		transport http.RoundTripper
	}{
		{"bare", base},
		{"default", ours(nil)},
		{"unraced", ours(unraced)},
		{"inline", ours(inline)},
		{"failsafe", failsafehttp.NewRoundTripper(base, policies(failsafehttp.NewRetryPolicyBuilder().Build())...)}, //nolint:bodyclose // no response yet
		{"retryablehttp", &retryablehttp.RoundTripper{Client: retryable}},
	} {
		b.Run(stack.name, func(b *testing.B) { bench(b, stack.transport) })
	}
}

func newRequest(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req := command.Must(http.NewRequestWithContext(ctx, method, url, body))
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Authorization", "Bearer token")
	return req
}

// roundTrip sends req and checks that the response has size bytes.
func roundTrip(t http.RoundTripper, req *http.Request, size int) error {
	resp, err := t.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || n != int64(size) || resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d with %d bytes: %w", resp.StatusCode, n, err)
	}
	return nil
}

type memory struct{}

func (memory) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := exchange(req.Context()); err != nil {
		return nil, err
	}
	if req.Body != nil {
		_, _ = io.Copy(io.Discard, req.Body)
		_ = req.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("ok")), Request: req}, nil
}

func BenchmarkHTTP(b *testing.B) {
	transports(b, memory{}, func(b *testing.B, t http.RoundTripper) {
		measure(b, func(ctx context.Context) func() error {
			req := newRequest(ctx, http.MethodGet, "http://memory.test/users/42", nil)
			return func() error { return roundTrip(t, req, len("ok")) }
		})
	})
}

// BenchmarkHTTPRoutes has more routes than a client remembers.
func BenchmarkHTTPRoutes(b *testing.B) {
	paths := make([]string, 26*26*26)
	for i := range paths {
		paths[i] = fmt.Sprintf("/%c%c%c/42", 'a'+i%26, 'a'+i/26%26, 'a'+i/26/26)
	}
	transports(b, memory{}, func(b *testing.B, t http.RoundTripper) {
		measure(b, func(ctx context.Context) func() error {
			req, n := newRequest(ctx, http.MethodGet, "http://memory.test", nil), 0
			return func() error {
				n++
				req.URL.Path = paths[n%len(paths)]
				return roundTrip(t, req, len("ok"))
			}
		})
	})
}

// upload sends a body in memory. One that has no GetBody, as the AWS SDK's, is kept for a retry.
func upload(b *testing.B, method string, size int, hasGetBody bool) {
	payload := make([]byte, size)
	transports(b, memory{}, func(b *testing.B, t http.RoundTripper) {
		measure(b, func(ctx context.Context) func() error {
			return func() error {
				req := newRequest(ctx, method, "http://memory.test/files/42", bytes.NewReader(payload))
				if !hasGetBody {
					req.GetBody = nil
				}
				return roundTrip(t, req, len("ok"))
			}
		})
	})
}

func BenchmarkHTTPPost1KB(b *testing.B) { upload(b, http.MethodPost, 1<<10, true) }
func BenchmarkHTTPKept1KB(b *testing.B) { upload(b, http.MethodPut, 1<<10, false) }
func BenchmarkHTTPKept1MB(b *testing.B) { upload(b, http.MethodPut, 1<<20, false) }

// loopback moves size bytes in each call: down by GET, or up by PUT.
func loopback(b *testing.B, method string, size int) {
	payload := make([]byte, size)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = w.Write(payload)
		} else if n, _ := io.Copy(io.Discard, r.Body); n != int64(size) {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer server.Close()
	transports(b, server.Client().Transport, func(b *testing.B, t http.RoundTripper) {
		b.SetBytes(int64(size))
		measure(b, func(ctx context.Context) func() error {
			return func() error {
				if method == http.MethodGet {
					return roundTrip(t, newRequest(ctx, method, server.URL, nil), size)
				}
				return roundTrip(t, newRequest(ctx, method, server.URL, bytes.NewReader(payload)), 0)
			}
		})
	})
}

func BenchmarkLoopbackGet100B(b *testing.B) { loopback(b, http.MethodGet, 100) }
func BenchmarkLoopbackGet10MB(b *testing.B) { loopback(b, http.MethodGet, 10e6) }
func BenchmarkLoopbackPut100B(b *testing.B) { loopback(b, http.MethodPut, 100) }
func BenchmarkLoopbackPut10MB(b *testing.B) { loopback(b, http.MethodPut, 10e6) }

// lastStatus is a ResponseWriter that keeps nothing else.
type lastStatus struct {
	http.ResponseWriter
	code int
}

func (w *lastStatus) WriteHeader(code int) { w.code = code }

// BenchmarkMiddleware has only the bulkhead on, as a server has by default.
func BenchmarkMiddleware(b *testing.B) {
	bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	run := func(name string, h http.Handler) {
		b.Run(name, func(b *testing.B) {
			measure(b, func(ctx context.Context) func() error {
				w, req := &lastStatus{ResponseWriter: httptest.NewRecorder()}, newRequest(ctx, http.MethodGet, "/", nil)
				return func() error {
					w.code = 0
					if h.ServeHTTP(w, req); w.code != http.StatusNoContent {
						return fmt.Errorf("status %d", w.code)
					}
					return nil
				}
			})
		})
	}
	run("bare", bare)
	run("default", command.Must(resilienthttp.NewMiddleware(command.NewRegistry(), resilienthttp.ServerOptions{Name: "bench"})).Wrap(bare))
	run("failsafe", failsafehttp.NewHandler(bare, failsafeBulkhead[*http.Response]())) //nolint:bodyclose // no response yet
}
