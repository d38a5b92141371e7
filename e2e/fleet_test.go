package e2e

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

// fleet is several programs, each with the command users.get.
type fleet struct {
	t        *testing.T
	programs []*program
	users    []*cmd
}

func startFleet(t *testing.T, n int, options admin.Options) *fleet {
	f := &fleet{t: t}
	for range n {
		app := start(t, options)
		f.programs, f.users = append(f.programs, app), append(f.users, app.add(spec{Name: "users.get"}))
	}
	return f
}

// open starts a dashboard over the programs, and opens it.
func (f *fleet) open(config admin.Fleet, fragment string) *tab {
	for _, app := range f.programs {
		config.Addresses = append(config.Addresses, app.address())
	}
	handler, err := admin.NewFleet(f.t.Context(), config, admin.Options{Authorize: anybody.Authorize, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(f.t, err)
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	return open(f.t, server.URL+"/"+fragment)
}

func (f *fleet) host(i int) string { return strings.TrimPrefix(f.programs[i].server.URL, "http://") }

func (f *fleet) limits() (all []time.Duration) {
	for _, c := range f.users {
		all = append(all, c.Settings().Timeout.Limit)
	}
	return all
}

func TestProcessThatDiffersStandsOut(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, anybody)
	for i, outcome := range []error{nil, nil, errDown} {
		f.programs[i].drive(f.users[i], outcome)
	}
	f.programs[1].set("users.get", limit, "1s")
	p := f.open(admin.Fleet{}, "")
	p.sees("#processes", "3 processes")
	p.sees(row("users.get")+".failing", "failing on 1 of 3", f.host(2), "timeout.limit differs", "connection refused")
	p.sees(".feed .lasting", "Circuit opened", f.host(2))
	p.fitsAnyWidth()

	p.click("a.name")
	p.sees(".processes tbody tr", f.host(2), "differs", "of callers get an error")
	p.sees(".processes tbody tr:nth-child(2)", f.host(1), "differs", "timeout.limit 1s")
	p.sees(setting(limit)+" .differs", "1s (override) on "+f.host(1))
	p.fitsAnyWidth()
	p.click(setting(limit) + " .differs button")
	p.sees("#notice", "timeout.limit 1s → 5s", "timeout.limit is 5s")
	assert.Equal(t, []time.Duration{5 * time.Second, 5 * time.Second, 5 * time.Second}, f.limits())
}

func TestUnreachableAndRestartedProcessesAreShownAsSuch(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, anybody)
	f.programs[0].drive(f.users[0], errDown)
	p := f.open(admin.Fleet{}, "")
	p.sees(row("users.get"), "failing on 1 of 3")

	f.programs[1].spoil("/api/", freezes)
	f.programs[2].restart(anybody)
	p.sees(".strip.fleet", "1 unreachable "+f.host(1), "1 restarted "+f.host(2))
	p.sees(".feed", "Process unreachable", "Process restarted")
	p.sees("#processes", "2 of 3 answer")
	p.sees("#connection", "Live")
	p.click("a.name")
	p.sees(".processes", "unreachable", "restarted")
	p.click("#processes")
	p.sees(".single .processes tbody tr", f.host(1), "unreachable", "last answer")
	p.fitsAnyWidth()

	f.programs[0].spoil("/api/", drops)
	f.programs[2].spoil("/api/", drops)
	p.press(kb.Escape)
	p.sees(".commands", "No process answers")
}

func TestChangeNamesTheProcessThatItMissed(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, anybody)
	f.programs[2].restart(admin.Options{})
	p := f.open(admin.Fleet{}, "#name=users.get")
	p.sees(".scope", "an override in the 3 processes", "starts later will not have it")
	p.click("#section-timeout")
	p.fill(control(limit), "1s", kb.Enter)
	p.sees("#notice .partial", "timeout.limit 5s → 1s", "Missed in "+f.host(2), "read-only")
	assert.Equal(t, []time.Duration{time.Second, time.Second, 5 * time.Second}, f.limits())
	p.click("#undo")
	p.limitIs("5s")
	assert.Empty(t, f.programs[0].overrides())
}

func TestCircuitForcedOpenInOneProcessCanBeReleased(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, anybody)
	f.programs[1].set("users.get", mode, "force_open")
	p := f.open(admin.Fleet{}, "#name=users.get")
	p.click(setting(mode) + " .differs p:last-child button")
	p.sees("#confirm", "Force the circuit open?", "3 processes")
	p.click("#confirm .cancel")
	p.sees("#release-some", "Release on 1 process")
	p.click("#release-some")
	p.sees("#notice", "force_open → auto")
	assert.Equal(t, circuit.Auto, f.users[1].Settings().Circuit.Mode)
}

func TestStoredChangeSaysSoAndReachesALaterProcess(t *testing.T) {
	t.Parallel()
	redis, err := resilientredis.New(resilientredis.Config{URL: redistest.Start(t).URL})
	require.NoError(t, err)
	t.Cleanup(func() { _ = redis.Close() })
	f := startFleet(t, 2, anybody)
	for _, app := range f.programs {
		require.NoError(t, redis.WatchSettings(t.Context(), app.reg))
	}
	p := f.open(admin.Fleet{Editor: redis.Editor(), Store: "redis"}, "#name=users.get")
	p.sees(".scope", "stored in redis", "processes that start later")
	p.click("#section-timeout")
	p.fill(control(limit), "1s", kb.Enter)
	p.sees("#notice", "Stored in redis", "In force in all 2 processes")
	later := startFleet(t, 1, anybody)
	require.NoError(t, redis.WatchSettings(t.Context(), later.programs[0].reg))
	require.Eventually(t, func() bool { return later.limits()[0] == time.Second }, *patience, 10*time.Millisecond)

	p.click("#section-circuit")
	p.choose(mode, "throttle")
	p.sees("#notice", "auto → throttle")
	p.click("#force")
	p.confirm("stored in redis")
	p.sees("#force[aria-busy=false]", "Release circuit")
	p.click("#force")
	p.sees("#notice", "force_open → throttle")

	p.click("#temporary")
	p.sees(".scope", "an override in the 2 processes")
	p.fill(control(limit), "2s", kb.Enter)
	p.sees("#notice", "In force in all 2 processes: timeout.limit 1s → 2s")
	assert.Equal(t, []time.Duration{2 * time.Second, 2 * time.Second}, f.limits())
	assert.Equal(t, time.Second, later.limits()[0])
}
