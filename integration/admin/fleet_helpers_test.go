package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
)

// replica is a process of a fleet in a bubble. It has the command users, and the
// commands charge and refund in the group payments.
type replica struct {
	*fixture
	name     string
	ended    <-chan struct{}
	users    *cmd
	listener *pipes
	serving  atomic.Pointer[http.Handler]
	down     atomic.Bool
	delay    atomic.Int64 // of each request
	latency  atomic.Int64
}

func (r *replica) start(t *testing.T, options admin.Options) {
	options.Token = token
	r.fixture = newFixtureWith(t, command.NewRegistry(), options)
	r.users = r.add(spec{Name: "users", Settings: func(s *config.Settings) { s.Circuit.Enabled = false }, Run: func(_ context.Context, err error) (string, error) {
		time.Sleep(time.Duration(r.latency.Load()))
		return "ok", err
	}})
	r.add(spec{Name: "charge", Group: "payments"})
	r.add(spec{Name: "refund", Group: "payments"})
	r.use(r.handler)
}

func (r *replica) use(h http.Handler) { r.serving.Store(&h) }

// hang leaves the requests with that method unanswered.
func (r *replica) hang(method string) {
	handler, ended := r.handler, r.Context().Done()
	r.use(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == method {
			<-ended
			return
		}
		handler.ServeHTTP(w, req)
	}))
}

func (r *replica) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if r.down.Load() {
		panic(http.ErrAbortHandler)
	}
	select {
	case <-clock.After(time.Duration(r.delay.Load())):
	case <-r.ended:
	}
	(*r.serving.Load()).ServeHTTP(w, req)
}

// value returns a key's value in force in this process.
func (r *replica) value(name, key string) string {
	return get[adminapi.Settings](r.fixture, "settings?name="+name).Find(key).Value
}

func newReplicas(t *testing.T, n int) (all []*replica) {
	for i := range n {
		r := &replica{ended: t.Context().Done(), name: fmt.Sprint("127.0.0.1:", i+1), listener: &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}}
		r.start(t, admin.Options{})
		server := &http.Server{Handler: r}
		go func() { _ = server.Serve(r.listener) }()
		t.Cleanup(func() { _ = server.Close() })
		all = append(all, r)
	}
	return all
}

// newFleet returns the dashboard over the replicas, which it reaches in memory.
func newFleet(t *testing.T, replicas []*replica, f admin.Fleet) *fixture {
	listeners := make(map[string]*pipes)
	for _, r := range replicas {
		f.Addresses, listeners[r.name] = append(f.Addresses, r.name), r.listener
	}
	f.Transport = &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if listeners[address] == nil || t.Context().Err() != nil {
			return nil, errors.New("connection refused")
		}
		return listeners[address].dial(ctx, network, address)
	}}
	if f.Token == "" {
		f.Token = token
	}
	handler, err := admin.NewFleet(t.Context(), f, admin.Options{Token: token, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	synctest.Wait()
	return &fixture{T: t, handler: handler}
}

func (f *fixture) change(action, body string) adminapi.Changed {
	f.Helper()
	return decode[adminapi.Changed](f, f.do(http.MethodPost, "api/v1/"+action, body), http.StatusOK)
}

func (f *fixture) refusal(action, body string, status int) string {
	f.Helper()
	return decode[adminapi.Problem](f, f.do(http.MethodPost, "api/v1/"+action, body), status).Error
}

func idOf(c adminapi.Changed) string { return fmt.Sprintf(`{"id": %q}`, c.Change.ID) }

// listed returns a change as the list has it now.
func (f *fixture) listed(c adminapi.Changed) adminapi.Change {
	f.Helper()
	list := get[adminapi.Changes](f, "changes?id="+c.Change.ID)
	require.Len(f, list.Changes, 1)
	return list.Changes[0]
}

// fates joins those of a change, in the order of the processes' names.
func fates(c adminapi.Change) string {
	var all []string
	for _, r := range c.Processes {
		all = append(all, string(r.Fate))
	}
	return strings.Join(all, " ")
}

func report(c adminapi.Change) (lines []string) {
	for _, line := range c.Report {
		lines = append(lines, line.Text)
	}
	return lines
}

func (r *replica) set(name, key, value string) {
	require.NoError(r, r.reg.Set(name, map[string]string{key: value}))
}

func valuesIn(replicas []*replica, name, key string) (values []string) {
	for _, r := range replicas {
		values = append(values, r.value(name, key))
	}
	return values
}

func feedKinds(f *fixture) (kinds []string) {
	for _, e := range get[adminapi.Feed](f, "feed").Events {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}
