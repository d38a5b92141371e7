package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
)

const token = "s3cret"

var errDown = errors.New("connection refused")

// A test's command returns what it is given.
type (
	spec = command.Spec[error, string]
	cmd  = command.Command[error, string]
)

// program is a service with the dashboard under a prefix. What answers at its
// address can be replaced.
type program struct {
	t       *testing.T
	reg     *command.Registry
	server  *httptest.Server
	handler atomic.Pointer[http.Handler]
}

// anybody stands for a login by cookie, which a browser sends from any site.
var anybody = admin.Options{Authorize: func(*http.Request) (string, error) { return "", nil }}

func start(t *testing.T, options admin.Options, registryOptions ...command.Option) *program {
	// A circuit that a test opens stays open however slow the machine is.
	registryOptions = append(registryOptions, command.WithDefaults(func(s *config.Settings) { s.Circuit.OpenFor = time.Hour }))
	p := &program{t: t, reg: command.NewRegistry(registryOptions...)}
	p.restart(options)
	mux := http.NewServeMux()
	mux.HandleFunc("/ops/resilient/", func(w http.ResponseWriter, r *http.Request) { (*p.handler.Load()).ServeHTTP(w, r) })
	p.server = httptest.NewServer(mux)
	t.Cleanup(p.server.Close)
	return p
}

func (p *program) restart(options admin.Options) {
	options.Logger = slog.New(slog.DiscardHandler)
	p.answerWith(admin.New(p.t.Context(), p.reg, options).ServeHTTP)
}

func (p *program) answerWith(h http.HandlerFunc) { p.handler.Store(new(http.Handler(h))) }

func (p *program) address() string { return p.server.URL + "/ops/resilient/" }

func (p *program) overview() *tab { return open(p.t, p.address()) }

func (p *program) page(name string) *tab {
	return open(p.t, p.address()+"#name="+url.QueryEscape(name))
}

func (p *program) add(s spec) *cmd {
	if s.Run == nil {
		s.Run = func(_ context.Context, err error) (string, error) { return "ok", err }
	}
	return command.Must(command.New(p.reg, s))
}

// repeat calls fn until the test ends.
func (p *program) repeat(fn func()) {
	var wg sync.WaitGroup
	p.t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; p.t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			fn()
		}
	})
}

// drive calls c with each outcome in turn until the test ends.
func (p *program) drive(c *cmd, outcomes ...error) {
	p.repeat(func() {
		for _, outcome := range outcomes {
			call(c, 1, outcome)
		}
	})
}

func call(c *cmd, times int, outcome error) {
	for range times {
		_, _ = c.Execute(context.Background(), outcome)
	}
}

func row(name string) string    { return fmt.Sprintf("tr[data-key=%q]", name) }
func control(key string) string { return fmt.Sprintf("[id=%q]", "setting-"+key) }
func setting(key string) string { return ".setting:has(" + control(key) + ")" }
func switched(key string, on bool) string {
	return fmt.Sprintf("%s[aria-checked=%v]", control(key), on)
}
