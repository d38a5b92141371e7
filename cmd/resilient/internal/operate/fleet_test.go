package operate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

func (p *program) name() string { return strings.TrimPrefix(p.server.URL, "http://") + "/admin" }

// addressFlags names the programs, and gives a loaded machine its time.
func addressFlags(programs ...*program) []string {
	flags := []string{"--wait=30s"}
	for _, p := range programs {
		flags = append(flags, "--addr", p.name())
	}
	return flags
}

func TestOperateSeveralProcesses(t *testing.T) {
	a, b, c := startProgram(t), startProgram(t), startProgram(t)
	all := addressFlags(a, b, c)

	assert.Contains(t, operate(t, 0, "set mail timeout.limit=1s", all...), "In force in all 3 processes: timeout.limit 5s → 1s")
	operate(t, 0, "enable users retry", all...)
	for _, p := range []*program{a, b, c} {
		assert.Equal(t, time.Second, p.settings("mail").Timeout.Limit)
		assert.True(t, p.settings("users.put").Retry.Enabled)
	}

	require.NoError(t, b.reg.Set("mail", map[string]string{"timeout.limit": "2s"}))
	b.trip("users.get", "down")
	assert.Regexp(t, `timeout.limit +1s +override +2 of 3\n +2s +override +`+b.name()+"\n", operate(t, 0, "get mail timeout.limit", all...))
	status := operate(t, 0, "status", all...)
	for _, want := range []string{"3 of 3 processes", "failing on 1 of 3 (" + b.name() + ")", "processes differ in timeout.limit"} {
		assert.Contains(t, status, want)
	}

	assert.Contains(t, operate(t, 0, "reset users", all...), "Done in all 3 processes")
	assert.Equal(t, circuit.Closed, command.Must(b.reg.Stats("users.get")).Circuit)
	t.Setenv("RESILIENT_ADDR", a.name()+", "+b.name()+","+c.name())
	assert.Contains(t, operate(t, 0, "unset mail --wait=30s"), "timeout.limit  5s     built-in\n")
	for _, p := range []*program{a, b, c} {
		assert.Equal(t, config.Default(), p.settings("mail"))
	}
	assert.Contains(t, operate(t, 2, "disable mail retry --addr=", all...), "--addr is empty")
	assert.Contains(t, operate(t, 1, "set mail timeout.limit=soon", all...), "soon")
}

func TestOperateNamesTheProcessItMissed(t *testing.T) {
	a, b := startProgram(t), startProgram(t)
	both := addressFlags(a, b)
	require.NoError(t, a.reg.Declare("rare", nil))
	assert.Contains(t, operate(t, 1, "enable rare retry", both...), "Missed in "+b.name()+": it has no command or group")
	operate(t, 0, "unset rare", both...)

	b.away.Store(true)
	for _, line := range []string{"set mail timeout.limit=1s", "unset mail", "reset mail", "disable mail retry", "enable mail retry"} {
		text := operate(t, 1, line, both...)
		assert.Contains(t, text, " in "+a.name(), line)
		assert.Contains(t, text, "Missed in "+b.name()+": ", line)
	}
	assert.True(t, a.settings("mail").Retry.Enabled)
	assert.Contains(t, operate(t, 0, "get mail", both...), b.name()+" is left out")
	status := operate(t, 0, "status", both...)
	assert.Contains(t, status, "UNREACHABLE "+b.name())
	assert.Contains(t, status, "users.get")

	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	assert.Contains(t, operate(t, 0, "status --wait=50ms", "--addr", a.name(), "--addr", hung.URL), "it has not answered in time")

	a.away.Store(true)
	text := operate(t, 2, "disable mail retry", both...)
	assert.Contains(t, text, a.name())
	assert.Contains(t, text, b.name())
}

func TestOperateEventsOfSeveralProcesses(t *testing.T) {
	a, b := startProgram(t), startProgram(t)
	b.away.Store(true)
	o := beginOperation(t, "events", "--addr", a.name(), "--addr", b.name())
	o.notes.Await(t, a.name()+": connected", 1)
	o.notes.Await(t, b.name()+": the connection is lost", 1)
	b.away.Store(false)
	o.notes.Await(t, b.name()+": connected", 1)
	for _, p := range []*program{a, b} {
		require.NoError(t, p.reg.Set("mail", map[string]string{"timeout.limit": "1s"}))
		o.out.Await(t, " "+p.name()+" mail SettingsChanged", 1)
	}
	o.interrupt()
	o.end(t, 0)
}

// startDashboard returns the address of a dashboard over the programs.
func startDashboard(t *testing.T, programs []*program, flags ...string) string {
	args := append([]string{"dashboard", "--listen=127.0.0.1:0"}, addressFlags(programs...)[1:]...)
	o := beginOperation(t, append(args, flags...)...)
	t.Cleanup(func() { o.end(t, 0) })
	o.out.Await(t, "Changes:", 1)
	return regexp.MustCompile(`http://\S+`).FindString(o.out.String())
}

func TestDashboardIsReadOnlyWithoutAToken(t *testing.T) {
	programs := []*program{startProgram(t), startProgram(t)}
	t.Setenv("RESILIENT_TOKEN", "")
	address := startDashboard(t, programs)
	response, err := http.Get(address + adminapi.PathStatus)
	require.NoError(t, err)
	defer response.Body.Close()
	var status adminapi.Status
	require.NoError(t, json.NewDecoder(response.Body).Decode(&status))
	assert.Len(t, status.Fleet.Processes, 2)
	assert.Len(t, status.Commands, 3)
	assert.Contains(t, operate(t, 2, "disable mail retry --addr", address), "read-only")
}

func TestDashboardStoresChangesInRedis(t *testing.T) {
	a, b, later, server := startProgram(t), startProgram(t), startProgram(t), redistest.Start(t)
	redis, err := resilientredis.New(resilientredis.Config{URL: server.URL})
	require.NoError(t, err)
	defer redis.Close()
	require.NoError(t, redis.WatchSettings(t.Context(), a.reg))
	address := startDashboard(t, []*program{a, b}, "--redis", server.URL)

	assert.Contains(t, operate(t, 1, "set mail timeout.limit=1s --addr", address), "does it watch this document in redis?")
	require.NoError(t, redis.WatchSettings(t.Context(), later.reg))
	require.Eventually(t, func() bool {
		return a.settings("mail").Timeout.Limit == time.Second && later.settings("mail").Timeout.Limit == time.Second
	}, 30*time.Second, 2*time.Millisecond)
}

// changeID returns the ID that the tool has offered to undo.
func changeID(t *testing.T, output string) string {
	t.Helper()
	match := regexp.MustCompile(`resilient undo (\w+)`).FindStringSubmatch(output)
	require.NotNil(t, match, output)
	return match[1]
}

func TestOperateListsRepeatsAndUndoesChanges(t *testing.T) {
	a, b := startProgram(t), startProgram(t)
	both := addressFlags(a, b)
	assert.Contains(t, operate(t, 0, "changes", both...), "No change has been made since")
	require.NoError(t, b.reg.Set("mail", map[string]string{"timeout.limit": "200ms"}))
	b.away.Store(true)
	id := changeID(t, operate(t, 1, "set mail timeout.limit=1s", both...))
	assert.Contains(t, operate(t, 0, "changes", both...), "Uncertain in "+b.name())

	b.away.Store(false)
	list := operate(t, 0, "changes", both...)
	for _, want := range []string{id + "  mail: set timeout.limit to 1s", "through the tool", "Missed in " + b.name(), "The list goes back to"} {
		assert.Contains(t, list, want)
	}
	assert.Contains(t, operate(t, 0, "changes repeat "+id, both...), "In force in "+b.name()+": timeout.limit 200ms → 1s")

	b.away.Store(true)
	assert.Contains(t, operate(t, 1, "undo "+id, both...), "Perhaps not undone in "+b.name())
	b.away.Store(false)
	assert.Contains(t, operate(t, 0, "undo "+id, both...), "Undone in "+b.name()+": timeout.limit 1s → 200ms")
	assert.Equal(t, []time.Duration{5 * time.Second, 200 * time.Millisecond}, []time.Duration{a.settings("mail").Timeout.Limit, b.settings("mail").Timeout.Limit})
	assert.Contains(t, operate(t, 1, "undo nosuch", both...), "unknown change")
}
