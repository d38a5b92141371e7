//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/resilientredis"
)

// replicaVariable holds the replicaConfig of a test binary that is to be a replica.
const replicaVariable = "E2E_REPLICA"

type replicaConfig struct {
	Listen           string
	Redis, Prefix    string
	Postgres, Schema string
}

// shop is the program that each replica runs. It has 14 commands, of which 5 retry.
type shop struct {
	*program
	commands map[string]*cmd
	slowness atomic.Int64 // of the admin handler, as a time.Duration
}

// TestReplica is one replica, in a process of its own, until its input ends.
func TestReplica(t *testing.T) {
	var c replicaConfig
	if json.Unmarshal([]byte(os.Getenv(replicaVariable)), &c) != nil {
		t.Skip("the tests of a service run this")
	}
	s := &shop{program: &program{t: t, reg: newRegistry()}, commands: make(map[string]*cmd)}
	s.addCommands()
	redis, err := resilientredis.New(resilientredis.Config{URL: c.Redis, Prefix: c.Prefix})
	require.NoError(t, err)
	require.NoError(t, redis.WatchSettings(t.Context(), s.reg))
	options := admin.Options{Token: token, Logger: slog.New(slog.DiscardHandler)}
	if c.Postgres != "" {
		options.Jobs, _ = mailQueue(t, c.Postgres, c.Schema, nil)
		go func() { _ = options.Jobs.Run(t.Context()) }()
	}
	listener, err := net.Listen("tcp", c.Listen)
	require.NoError(t, err)
	go func() { _ = http.Serve(listener, s.routes(admin.New(t.Context(), s.reg, options))) }()
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (s *shop) addCommands() {
	retrying := func(s *config.Settings) { s.Retry.Enabled = true }
	specs := []spec{
		{Name: "users.get", Settings: func(s *config.Settings) { s.Timeout.Limit = 200 * time.Millisecond }},
		{Name: "payments.charge", Group: "payments", Settings: retrying},
		{Name: "payments.refund", Group: "payments"},
		{Name: "llm", Endpoints: []command.Endpoint[error]{{Name: "eu"}, {Name: "us", Rank: 1}}, Run: failsInEurope},
	}
	for i := range 10 {
		specs = append(specs, spec{Name: fmt.Sprint("service", i)})
		if i < 3 {
			specs[len(specs)-1].Settings = retrying
		}
	}
	for _, each := range specs {
		s.commands[each.Name] = s.add(each)
	}
}

func failsInEurope(ctx context.Context, outcome error) (string, error) {
	if command.EndpointOf(ctx) == "eu" && outcome != nil {
		return "", command.NotSent(outcome)
	}
	return "ok", nil
}

// routes adds the paths by which a test steers the replica, and sees its true settings.
func (s *shop) routes(handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/admin/", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(s.slowness.Load()))
		handler.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context()))) // as behind a proxy, it does not see the client leave
	})
	mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) {
		s.slowness.Store(int64(command.Must(time.ParseDuration(r.FormValue("by")))))
	})
	mux.HandleFunc("/fail", func(_ http.ResponseWriter, r *http.Request) { s.drive(s.commands[r.FormValue("name")], errDown) })
	mux.HandleFunc("/values", func(w http.ResponseWriter, r *http.Request) {
		key, values := command.Must(config.LookupKey(r.FormValue("key"))), make(map[string]string)
		for name, c := range s.commands {
			values[name] = key.Format(new(c.Settings()))
		}
		_ = json.NewEncoder(w).Encode(values)
	})
	return mux
}

var errUnauthorized = errors.New("401 Unauthorized")

// mailQueue opens a store with the kind "mail", whose jobs end with outcome.
func mailQueue(t *testing.T, url, schema string, outcome error) (*durable.Queue, *durable.Kind[string, string]) {
	store, err := pgstore.Open(t.Context(), pgstore.Config{URL: url, Schema: schema})
	require.NoError(t, err)
	queue, err := durable.New(store, durable.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = queue.Close(), store.Close() })
	mail, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "mail", Run: func(context.Context, string) (string, error) { return "sent", outcome },
	})
	require.NoError(t, err)
	return queue, mail
}
