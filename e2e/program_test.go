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

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
)

const token = "s3cret"

// The keys that tests change most.
const (
	limit = "timeout.limit"
	mode  = "circuit.mode"
	retry = "retry.enabled"
)

var (
	errDown    = errors.New("connection refused")
	errTooMany = errors.New("429 Too Many Requests")
)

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

func newRegistry(options ...command.Option) *command.Registry {
	// A circuit that a test opens stays open however slow the machine is.
	return command.NewRegistry(append(options, command.WithDefaults(func(s *config.Settings) { s.Circuit.OpenFor = time.Hour }))...)
}

func start(t *testing.T, options admin.Options, registryOptions ...command.Option) *program {
	p := &program{t: t, reg: newRegistry(registryOptions...)}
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

// addMany adds commands named from service0000.
func (p *program) addMany(n int) (all []*cmd) {
	for i := range n {
		all = append(all, p.add(spec{Name: fmt.Sprintf("service%04d", i)}))
	}
	return all
}

func (p *program) set(name, key, value string) {
	require.NoError(p.t, p.reg.Set(name, map[string]string{key: value}))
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

// limitIs waits until the field of timeout.limit shows value.
func (p *tab) limitIs(value string) {
	p.t.Helper()
	p.until("document.querySelector(%q)?.value === %q", control(limit), value)
}

// choose picks one of a key's choices, and applies it.
func (p *tab) choose(key, choice string) {
	p.t.Helper()
	p.sees(control(key))
	evaluate[bool](p, fmt.Sprintf("(e => (e.value = %q, e.dispatchEvent(new Event('input'))))(document.querySelector(%q))", choice, control(key)))
	p.click(setting(key) + " button.primary")
}

// confirm agrees to a question that has the given texts.
func (p *tab) confirm(texts ...string) {
	p.t.Helper()
	p.sees("#confirm", texts...)
	p.click("#confirm-yes")
}
