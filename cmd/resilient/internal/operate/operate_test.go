package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/cmd/resilient/internal/clitest"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/etcdconfig"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

// escapeSequences would retitle a terminal, clear it and reverse its text.
const escapeSequences = "\x1b]0;x\a\u009b2J\u202e\r\tend"

// program serves the real admin handler, which the environment names.
type program struct {
	*testing.T
	reg    *command.Registry
	server *httptest.Server
	away   atomic.Bool
}

func startProgram(t *testing.T) *program {
	p := &program{T: t, reg: command.NewRegistry()}
	for name, group := range map[string]string{"users.get": "users", "users.put": "users", "mail": ""} {
		command.Must(command.New(p.reg, command.Spec[int, int]{Name: name, Group: group, Run: func(context.Context, int) (int, error) { return 0, nil }}))
	}
	mux, handler := http.NewServeMux(), admin.New(t.Context(), p.reg, admin.Options{Token: "sesame", Logger: slog.New(slog.DiscardHandler)})
	mux.HandleFunc("/admin/", func(w http.ResponseWriter, r *http.Request) {
		if p.away.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
	})
	p.server = httptest.NewServer(mux)
	t.Cleanup(p.server.Close)
	t.Setenv("RESILIENT_ADDR", p.server.URL+"/admin")
	t.Setenv("RESILIENT_TOKEN", "sesame\n")
	return p
}

func (p *program) trip(name, text string) {
	for range 20 {
		_ = p.reg.Do(p.Context(), name, func(context.Context) error { return errors.New(text) })
	}
}

func (p *program) settings(name string) config.Settings { return command.Must(p.reg.Settings(name)) }

// operation is one run of the tool in this process.
type operation struct {
	out, notes clitest.Buffer
	interrupt  context.CancelFunc
	exit       chan int
}

func beginOperation(t *testing.T, args ...string) *operation {
	ctx, cancel := context.WithCancel(t.Context())
	o, root := &operation{interrupt: cancel, exit: make(chan int, 1)}, cli.NewRoot(Commands()...)
	root.SetArgs(args)
	root.SetIn(strings.NewReader("defaults: {retry.enabled: on}"))
	root.SetOut(&o.out)
	root.SetErr(&o.notes)
	go func() { o.exit <- cli.Execute(ctx, root) }()
	return o
}

// end checks the exit status, and that nothing printed could steer a terminal.
func (o *operation) end(t *testing.T, status int) (out, notes string) {
	t.Helper()
	require.Equal(t, status, <-o.exit, o.notes.String())
	out, notes = o.out.String(), o.notes.String()
	assert.False(t, strings.ContainsFunc(out+notes, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }), "%q", out+notes)
	return out, notes
}

// operate runs a command line, and returns its output and then its notes.
func operate(t *testing.T, status int, line string, more ...string) string {
	t.Helper()
	out, notes := beginOperation(t, append(strings.Fields(line), more...)...).end(t, status)
	return out + notes
}

func TestOperateSetGetAndUnset(t *testing.T) {
	p := startProgram(t)
	assert.Regexp(t, "^KEY                 VALUE  LEVEL\ntimeout.limit       1.5s   override\nretry.max_attempts  5      override\nresilient: to take it back, run resilient undo \\w+\n$",
		operate(t, 0, "set users.get Retry.Max-Attempts=5 timeout.limit=1500ms"))
	assert.Equal(t, 5, p.settings("users.get").Retry.MaxAttempts)

	assert.Len(t, strings.Split(operate(t, 0, "get users.get"), "\n"), len(config.Keys())+2)
	assert.Equal(t, 3, strings.Count(operate(t, 0, "get users.get --changed"), "\n"))
	var some adminapi.Settings
	require.NoError(t, json.Unmarshal([]byte(operate(t, 0, "get users.get fallback timeout.limit --json")), &some))
	require.Len(t, some.Settings, 2)
	assert.Equal(t, "1.5s", some.Settings[0].Value)

	assert.Regexp(t, "^KEY            VALUE  LEVEL\ntimeout.limit  5s     built-in\n", operate(t, 0, "unset users.get timeout.limit"))
	assert.Contains(t, operate(t, 1, "unset users.get timeout.limit"), "nothing was set")
	assert.Contains(t, operate(t, 0, "unset users.get"), "retry.max_attempts  3")
	assert.Equal(t, config.Default(), p.settings("users.get"))
}

func TestOperateSwitchesAndReset(t *testing.T) {
	p := startProgram(t)
	operate(t, 0, "enable * retry Hedge")
	assert.True(t, p.settings("mail").Retry.Enabled && p.settings("mail").Hedge.Enabled)
	assert.Contains(t, operate(t, 0, "disable users.get bulkhead"), `every command of group "users"`)
	assert.False(t, p.settings("users.put").Bulkhead.Enabled)
	assert.Contains(t, operate(t, 1, "enable mail chaos"), "does not allow chaos")
	assert.Contains(t, operate(t, 1, "enable mail cache"), "cache.enabled has no effect: the code must set Spec.CacheKey")
	assert.NotContains(t, operate(t, 0, "disable mail cache"), "no effect")

	p.trip("users.get", "down")
	assert.Equal(t, "closed the circuits of users\n", operate(t, 0, "reset users.put"))
	assert.Equal(t, circuit.Closed, command.Must(p.reg.Stats("users.get")).Circuit)
	operate(t, 0, "set users circuit.mode=force_open")
	assert.Contains(t, operate(t, 1, "reset users"), "stays open")
	assert.Contains(t, operate(t, 0, "status users.get"), "force_open")
}

func TestOperateExplainsMistakesAndChangesNothing(t *testing.T) {
	p := startProgram(t)
	for _, c := range []struct {
		status     int
		line, want string
	}{
		{1, "set mail retry.enabled=on timeout.limit=5", "needs a unit"},
		{1, "set mial timeout.limit=1s", `did you mean "mail"`},
		{1, "get mail timeout.limt", `did you mean "timeout.limit"`},
		{1, "unset mail limit", "unknown key"},
		{1, "enable mail retries", "use one of timeout"},
		{1, "events mial", `did you mean "mail"`},
		{2, "events --kind Timeout", `did you mean "TimedOut"`},
		{2, "set mail timeout.limit 1s", "is not KEY=VALUE"},
		{2, "set mail timeout.limit=1s timeout.limit=2s", "given twice"},
		{2, "set mail timeout.limit=1s --etcd=", "--etcd is empty"},
		{2, "set mail timeout.limit=1s --etcd-document /a", "needs --etcd"},
		{2, "set mail timeout.limit=1s --etcd a --redis b", "none of the others"},
		{1, "set mail endpoints.drained=ue", `"ue"`},
		{2, "get", "name a command"},
		{2, "disable mail", "at least one feature"},
		{2, "config chek file", "config check FILE"},
		{2, "status --interval 1ms", "too short"},
		{2, "status --addr ftp://localhost", "not an HTTP URL"},
		{2, "status --addr " + p.server.URL, "where the admin handler is mounted"},
	} {
		assert.Contains(t, operate(t, c.status, c.line), c.want, c.line)
	}
	t.Setenv("RESILIENT_TOKEN", "wrong")
	assert.Contains(t, operate(t, 2, "disable mail timeout"), "RESILIENT_TOKEN")
	t.Setenv("RESILIENT_ADDR", "")
	assert.Contains(t, operate(t, 2, "status"), "no address")
	assert.Equal(t, config.Default(), p.settings("mail"))

	p.server.Close()
	text := operate(t, 2, "status --addr", strings.Replace(p.server.URL, "//", "//me:secret@", 1)+"/?token=secret")
	assert.Contains(t, text, "cannot reach "+p.server.URL)
	assert.NotContains(t, text, "secret")
}

func TestOperateIsNotFooledByAnotherServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.Split(r.URL.Path, "/")[1] {
		case "ok":
			fmt.Fprint(w, `{"ok": true}`)
		case "page":
			fmt.Fprint(w, "<html>"+escapeSequences)
		case "moved":
			http.Redirect(w, r, "/login?secret", http.StatusFound)
		case "rude":
			w.WriteHeader(http.StatusForbidden)
			_ = json.NewEncoder(w).Encode(adminapi.Problem{Error: escapeSequences})
		default:
			t.Error("a redirect was followed")
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{"ok": "not from an admin", "page": "not from an admin", "moved": "/login: give", "rude": `\u001b]0;x`} {
		for _, line := range []string{"status", "get a", "disable a retry", "events"} {
			assert.Contains(t, operate(t, 2, line, "--addr", server.URL+"/"+path), want, line)
		}
	}
}

func TestOperateStatusPutsTheWorstFirstAndKeepsTextText(t *testing.T) {
	p := startProgram(t)
	p.trip("pay\u202e", escapeSequences)
	var lines []string
	require.Eventually(t, func() bool { // the handler samples in the background
		lines = strings.Split(operate(t, 0, "status --addr", strings.TrimPrefix(p.server.URL, "http://")+"/admin/#pay"), "\n")
		return strings.Contains(lines[2], "error at")
	}, 30*time.Second, 50*time.Millisecond)
	assert.Contains(t, lines[0], "1 failing, 0 degraded, 0 healthy, 3 idle")
	assert.Regexp(t, `^pay\\u202e +failing +\S*open .* 100% .* 0 +- .* callers get errors since [\d:]+, .*error at [\d:]+: \\u001b`, lines[2])

	var status adminapi.Status
	require.NoError(t, json.Unmarshal([]byte(operate(t, 0, "status PAY --json")), &status))
	require.Len(t, status.Commands, 1)
	assert.Equal(t, escapeSequences, status.Commands[0].LastError.Error)
	assert.Contains(t, operate(t, 0, "status nothing"), "no command to show: the program has 4")
}

func TestOperateWatchOutlastsAnOutage(t *testing.T) {
	p := startProgram(t)
	o := beginOperation(t, "status", "--watch", "--interval=100ms")
	o.out.Await(t, "COMMAND", 2)
	p.away.Store(true)
	o.notes.Await(t, "trying again", 1)
	require.NoError(t, p.reg.Declare("later", nil))
	p.away.Store(false)
	o.out.Await(t, "later", 1)
	o.interrupt()
	o.end(t, 0)
}

func TestOperateRedrawsNoMoreThanFitsTheTerminal(t *testing.T) {
	assert.Equal(t, "\x1b[H\x1b[2Kééé 567890\n\x1b[2Kb\n\x1b[2Kand 3 more\n\x1b[J", screenUpdate("ééé 567890123\nb\nc\nd\ne\n", 10, 4))
}

func TestOperateEventsOutlastALostConnection(t *testing.T) {
	p := startProgram(t)
	changes, failures := beginOperation(t, "events"), beginOperation(t, "events", "mail", "--kind", "callfailed,TimedOut", "--json")
	changes.notes.Await(t, "connected", 1)
	failures.notes.Await(t, "connected", 1)
	p.trip("users.get", "other")
	p.trip("mail", escapeSequences)
	changes.out.Await(t, " mail CircuitOpened reason=", 1)
	failures.out.Await(t, "\n", 20)
	failures.interrupt()
	out, _ := failures.end(t, 0)
	for line := range strings.Lines(out) {
		var e adminapi.Event
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		assert.Equal(t, []string{"mail", "CallFailed", escapeSequences}, []string{e.Command, e.Kind, e.Error})
	}

	p.server.CloseClientConnections()
	changes.notes.Await(t, "the connection is lost", 1)
	changes.notes.Await(t, "connected", 2)
	require.NoError(t, p.reg.Set("mail", map[string]string{"timeout.limit": "1s"}))
	changes.out.Await(t, " mail SettingsChanged timeout.limit=1s (was 5s)\n", 1)
	changes.interrupt()
	changes.end(t, 0)
}

func TestOperateAFleetThroughEtcd(t *testing.T) {
	p, c := startProgram(t), etcdtest.Start(t, etcdtest.Options{TLS: true, Auth: true}).Config()
	require.NoError(t, etcdconfig.Watch(t.Context(), p.reg, etcdconfig.Config{
		URL: c.URL, Key: "/svc", CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password,
	}))
	t.Setenv("RESILIENT_ETCD_PASSWORD", c.Password)
	t.Setenv("RESILIENT_ADDR", "")
	etcd := []string{"--etcd", strings.TrimPrefix(c.URL, "etcd://"), "--etcd-document=/svc",
		"--etcd-ca", c.CAFile, "--etcd-cert", c.CertFile, "--etcd-key", c.KeyFile, "--etcd-user", c.Username}

	assert.Equal(t, "{}\n", operate(t, 0, "get", etcd...))
	assert.Contains(t, operate(t, 0, "set mail timeout.limit=1s cache.ttl=1h --create", etcd...), "timeout.limit  1s      etcd\n")
	assert.Contains(t, operate(t, 0, "enable * retry", etcd...), "'*' is the defaults")
	operate(t, 0, "disable users circuit", etcd...)
	assert.Contains(t, operate(t, 0, "unset mail cache.ttl", etcd...), "cache.ttl  -      removed\n")
	assert.Contains(t, operate(t, 1, "set mail timeout.limit=soon", etcd...), "not allowed")
	assert.Contains(t, operate(t, 1, "unset mail ttl", etcd...), "unknown key")
	assert.Equal(t, "defaults:\n  retry.enabled: true\ncommands:\n  mail:\n    timeout.limit: 1s\n  users:\n    circuit.enabled: false\n", operate(t, 0, "get", etcd...))
	assert.Contains(t, operate(t, 0, "get mail retry --json", etcd...), `"settings":[]`)
	assert.True(t, strings.HasPrefix(operate(t, 0, "__complete get", append(etcd, "")...), "mail\nusers\n:4\n"))

	require.Eventually(t, func() bool { return !p.settings("users.put").Circuit.Enabled }, 30*time.Second, 2*time.Millisecond)
	assert.Contains(t, operate(t, 0, "get mail timeout.limit --addr", p.name()), "1s     etcd\n")
	id := changeID(t, operate(t, 0, "set mail timeout.limit=2s --addr="+p.name(), etcd...))
	assert.Contains(t, operate(t, 0, "undo "+id+" --addr="+p.name(), etcd...), "timeout.limit 2s → 1s")
}

func TestOperateConfigCheck(t *testing.T) {
	p, path := startProgram(t), filepath.Join(t.TempDir(), "settings.yaml")
	assert.Contains(t, operate(t, 1, "config check", path), "no such file")
	assert.Equal(t, "defaults:\n  retry.enabled: true\n", operate(t, 0, "config check -"))

	require.NoError(t, os.WriteFile(path, []byte("commands:\n  users: &a {timeout: {limit: 90s}, circuit.failure_rate: 30%}\n  mial: *a\n"), 0o600))
	const section = ":\n    circuit.failure_rate: 0.3\n    timeout.limit: 1m30s\n"
	const resolved = "commands:\n  mial" + section + "  users" + section
	assert.Equal(t, resolved, operate(t, 0, "config check", path))
	assert.Equal(t, resolved+`resilient: the program has no command or group "mial" yet: did you mean "mail"?`+"\n",
		operate(t, 0, "config check", path, "--addr", p.server.URL+"/admin"))

	require.NoError(t, os.WriteFile(path, []byte("defaults:\n  timeout.limit: 5\n  \"\\e[2J\": 1\n"), 0o600))
	out, notes := beginOperation(t, "config", "check", path).end(t, 1)
	assert.Empty(t, out)
	assert.Contains(t, notes, path+":2: defaults: timeout.limit")
	assert.Contains(t, notes, path+":3: defaults: unknown key")
}

func TestOperateCompletesNamesKeysValuesAndFeatures(t *testing.T) {
	p := startProgram(t)
	require.NoError(t, p.reg.Declare("users$HOME", nil))
	for line, want := range map[string]string{
		"get us":                    "users\nusers.get\nusers.put\n:4\n",
		"status m":                  "mail\n:4\n",
		"enable mail r":             "retry\nratelimit\n:4\n",
		"unset mail retry.j":        "retry.jitter\n:4\n",
		"set mail timeout.l":        "timeout.limit=\n:6\n",
		"set mail circuit.mode=f":   "circuit.mode=force_open\n:4\n",
		"set mail retry.enabled=":   "retry.enabled=true\nretry.enabled=false\n:4\n",
		"set mail no.such=":         ":4\n",
		"reset mail m":              ":4\n",
		"get --addr ftp://nohost m": ":4\n",
	} {
		out, _ := beginOperation(t, strings.Fields("__completeNoDesc "+line)...).end(t, 0)
		assert.Equal(t, want, out, line)
	}
	assert.Contains(t, operate(t, 0, "__complete events --kind T"), "TimedOut\n")
}

func TestOperateHelpHasExamplesWhoseFlagsExist(t *testing.T) {
	for _, cmd := range Commands() {
		require.NotEmpty(t, cmd.Example, cmd.Name())
		for line := range strings.Lines(cmd.Example) {
			line, _, _ = strings.Cut(line, " | ")
			found, args, err := cli.NewRoot(Commands()...).Find(strings.Fields(line)[1:])
			require.NoError(t, err, line)
			require.NoError(t, found.ParseFlags(args), line)
			assert.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
		}
	}
}

func TestOperateOnAMemberLeavesItsGroup(t *testing.T) {
	p := startProgram(t)
	operate(t, 0, "set users.get timeout.limit=2s")
	assert.Contains(t, operate(t, 0, "set users timeout.limit=1s circuit.mode=force_open"), "timeout.limit keeps another value in users.get")
	out := operate(t, 0, "unset users.get")
	assert.Contains(t, out, "timeout.limit  1s     group override")
	assert.Contains(t, out, `circuit.mode is force_open by an override that stays: to remove that, run resilient unset "users" circuit.mode`)
	assert.Equal(t, circuit.ForceOpen, p.settings("users.get").Circuit.Mode)

	operate(t, 0, "enable mail retry --group")
	assert.Contains(t, operate(t, 1, "unset mail"), `resilient unset "mail" --group retry.enabled`)
	operate(t, 0, "disable * retry --everywhere")
	assert.False(t, p.settings("mail").Retry.Enabled)
}
