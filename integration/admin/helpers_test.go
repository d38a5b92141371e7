package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "s3cret"

var errDown = errors.New("connection refused")

// A test's command returns what it is given.
type (
	spec = command.Spec[error, string]
	cmd  = command.Command[error, string]
)

type fixture struct {
	*testing.T
	reg     *command.Registry
	handler http.Handler
	stop    context.CancelFunc
}

func newFixture(t *testing.T) *fixture {
	return newFixtureWith(t, command.NewRegistry(), admin.Options{Token: token})
}

func newFixtureWith(t *testing.T, reg *command.Registry, options admin.Options) *fixture {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	return &fixture{t, reg, admin.New(ctx, reg, options), stop}
}

func (f *fixture) add(s spec) *cmd {
	if s.Run == nil {
		s.Run = func(_ context.Context, err error) (string, error) { return "ok", err }
	}
	c, err := command.New(f.reg, s)
	require.NoError(f, err)
	return c
}

func call(c *cmd, times int, outcome error) {
	for range times {
		_, _ = c.Execute(context.Background(), outcome)
	}
}

// do sends JSON with the token, unless headers, in pairs, say otherwise.
func (f *fixture) do(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "/admin/"+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

func decode[T any](f *fixture, w *httptest.ResponseRecorder, status int) (body T) {
	f.Helper()
	require.Equal(f, status, w.Code, w.Body.String())
	require.Equal(f, "application/json", w.Header().Get("Content-Type"))
	require.NoError(f, json.Unmarshal(w.Body.Bytes(), &body))
	return body
}

func get[T any](f *fixture, path string) T {
	f.Helper()
	return decode[T](f, f.do(http.MethodGet, "api/v1/"+path, ""), http.StatusOK)
}

func (f *fixture) status(query string) adminapi.Status {
	return get[adminapi.Status](f, "status?"+query)
}

func (f *fixture) detail(name string) adminapi.Detail {
	return get[adminapi.Detail](f, "command?name="+name)
}

func (f *fixture) post(action, body string) map[string]adminapi.Setting {
	f.Helper()
	return byKey(decode[adminapi.Settings](f, f.do(http.MethodPost, "api/v1/"+action, body), http.StatusOK))
}

func byKey(s adminapi.Settings) map[string]adminapi.Setting {
	settings := make(map[string]adminapi.Setting)
	for _, s := range s.Settings {
		settings[s.Key] = s
	}
	return settings
}

func names(s adminapi.Status) (all []string) {
	for _, c := range s.Commands {
		all = append(all, c.Name)
	}
	return all
}

// pipes connects a real server and client in memory, so that both work in a bubble.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }
func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// serve returns a client whose every request reaches the handler through server.
func (f *fixture) serve(server *http.Server) *http.Client {
	listener := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	server.Handler = f.handler
	go func() { _ = server.Serve(listener) }()
	f.Cleanup(func() { _ = server.Close() })
	return &http.Client{Transport: &http.Transport{DialContext: listener.dial, Protocols: server.Protocols}}
}

type stream struct {
	io.Closer
	t       *testing.T
	decoder *json.Decoder
}

// listen opens a stream and reads its first heartbeat.
func (f *fixture) listen(client *http.Client, query string) stream {
	f.Helper()
	response, err := client.Get("http://localhost/api/v1/events?" + query)
	require.NoError(f, err)
	f.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(f, http.StatusOK, response.StatusCode)
	s := stream{response.Body, f.T, json.NewDecoder(response.Body)}
	require.Equal(f, adminapi.Heartbeat, s.next().Kind)
	return s
}

func (s stream) next() (e adminapi.Event) {
	s.t.Helper()
	require.NoError(s.t, s.decoder.Decode(&e))
	return e
}
