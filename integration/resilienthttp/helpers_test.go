package resilienthttp_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds a wait for something that is bound to happen.
const patience = 20 * time.Second

// server is a real server on loopback that counts its requests and connections.
type server struct {
	*httptest.Server
	hits, dialled, open atomic.Int64
}

// handler also gets the number of the request, from 1.
type handler func(w http.ResponseWriter, r *http.Request, n int64)

func serve(t *testing.T, h2 bool, h handler) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h(w, r, s.hits.Add(1)) }))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.dialled.Add(1)
			s.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			s.open.Add(-1)
		}
	}
	if s.EnableHTTP2 = h2; h2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *server) base() *http.Transport { return s.Client().Transport.(*http.Transport) }

// failDials makes the next n dials fail, at a socket that is not there.
func (s *server) failDials(t *testing.T, n int64) *atomic.Int64 {
	var dials atomic.Int64
	missing := filepath.Join(t.TempDir(), "s")
	s.base().DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dials.Add(1) <= n {
			network, addr = "unix", missing
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return &dials
}

func bothProtocols(t *testing.T, test func(t *testing.T, h2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func answer(code int) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ int64) { w.WriteHeader(code) }
}

// client is a protected client named "api", with short waits between attempts.
type client struct {
	*http.Client
	t   *testing.T
	reg *command.Registry
}

func protect(t *testing.T, o resilienthttp.Options) *client {
	reg := command.NewRegistry(command.WithDefaults(func(s *config.Settings) {
		s.Retry.Delay, s.Retry.Jitter, s.Timeout.Limit = time.Millisecond, 0, patience
	}))
	o.Name = "api"
	c, err := resilienthttp.NewClient(reg, o)
	require.NoError(t, err)
	return &client{Client: c, t: t, reg: reg}
}

func (s *server) protected(t *testing.T, settings ...string) *client {
	return protect(t, resilienthttp.Options{Base: s.base()}).set(settings...)
}

func set(t *testing.T, reg *command.Registry, name string, settings ...string) {
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, reg.Set(name, map[string]string{key: value}))
	}
}

func (c *client) set(settings ...string) *client {
	set(c.t, c.reg, "*", settings...)
	return c
}

func (c *client) stats() *command.Stats { return new(command.Must(c.reg.Stats("api"))) }

// fetch sends req and reads the whole response.
func fetch(c interface {
	Do(*http.Request) (*http.Response, error)
}, req *http.Request,
) (int, string, error) {
	resp, err := c.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

func (c *client) expect(req *http.Request, code int) string {
	c.t.Helper()
	got, text, err := fetch(c, req)
	require.NoError(c.t, err)
	require.Equal(c.t, code, got)
	return text
}

func (c *client) fails(req *http.Request) error {
	c.t.Helper()
	_, _, err := fetch(c, req)
	require.Error(c.t, err)
	return err
}

func request(t *testing.T, method, url string, body io.Reader) *http.Request {
	return command.Must(http.NewRequestWithContext(t.Context(), method, url, body))
}

func get(t *testing.T, url string) *http.Request { return request(t, http.MethodGet, url, nil) }

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, time.Millisecond)
}

// body counts its closes. It has no GetBody.
type body struct {
	io.Reader
	closes atomic.Int64
}

func bodyOf(text string) *body { return &body{Reader: strings.NewReader(text)} }

func (b *body) Close() error {
	b.closes.Add(1)
	return nil
}

// memory is a base transport with no network, for tests on a fake clock.
type memory func(*http.Request) (*http.Response, error)

const nowhere = "http://memory.test/"

func (m memory) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	return m(req)
}

func response(code int, b io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: b}
}

func stall(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, context.Cause(req.Context())
}

// journal is a list that servers and observers add to.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) Write(p []byte) (int, error) {
	j.add(string(p))
	return len(p), nil
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]string(nil), j.lines...)
}

func readAll(r io.Reader) string {
	text, _ := io.ReadAll(r)
	return string(text)
}
