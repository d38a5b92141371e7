package jobs

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/cmd/resilient/internal/clitest"
	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/overlap"
)

// TestMain makes the test binary the tool itself, for tests that need a process.
func TestMain(m *testing.M) {
	if os.Getenv("RESILIENT_TEST_AS_TOOL") != "" {
		cli.Main(Commands()...)
	}
	overlap.Tests()
	os.Exit(m.Run())
}

const (
	// canary is part of every secret in these tests, and of no output of any process.
	canary      = "hunter2"
	processWait = time.Minute
)

// toolShell starts the tool with a home of its own and nothing else in its environment but env.
type toolShell struct {
	t       *testing.T
	home    string
	env     []string
	wrapper []string // a command that runs the tool
	stdin   string
}

func newToolShell(t *testing.T, env ...string) toolShell {
	return toolShell{t: t, home: t.TempDir(), env: env}
}

func (s toolShell) with(env ...string) toolShell {
	s.env = append(slices.Clip(s.env), env...)
	return s
}

func (s toolShell) defaultStore() string {
	return filepath.Join(s.home, ".local", "state", "resilient", "jobs.db")
}

type toolProcess struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr clitest.Buffer
	exited         chan struct{}
}

func (s toolShell) prepare(args ...string) *toolProcess {
	self, err := os.Executable()
	require.NoError(s.t, err)
	args = slices.Concat(s.wrapper, []string{self}, args)
	p := &toolProcess{t: s.t, cmd: exec.Command(args[0], args[1:]...), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"RESILIENT_TEST_AS_TOOL=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + s.t.TempDir(), "HOME=" + s.home, "USERPROFILE=" + s.home}, s.env...)
	p.cmd.Dir, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = s.home, strings.NewReader(s.stdin), &p.stdout, &p.stderr
	child.DieWithParent(p.cmd)
	return p
}

func (p *toolProcess) launch() *toolProcess {
	require.NoError(p.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the status is read from the state
	}()
	p.t.Cleanup(func() {
		p.signal(os.Kill).wait()
		assert.NotContains(p.t, p.output(), canary)
		assert.NotContains(p.t, p.output(), "DATA RACE")
	})
	return p
}

func (s toolShell) start(args ...string) *toolProcess { return s.prepare(args...).launch() }

// run returns the output of a command that must end with that status.
func (s toolShell) run(status int, args ...string) string {
	s.t.Helper()
	return s.start(args...).exits(status)
}

func (s toolShell) job(id string) (view shownJob) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(0, "jobs", "show", id, "--json")), &view))
	return view
}

func (p *toolProcess) output() string { return p.stdout.String() + p.stderr.String() }

func (p *toolProcess) signal(signal os.Signal) *toolProcess {
	_ = p.cmd.Process.Signal(signal) // it may have ended
	return p
}

func (p *toolProcess) wait() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(processWait):
		p.t.Fatalf("%v did not end:\n%s", p.cmd.Args, p.output())
	}
}

func (p *toolProcess) exits(status int) string {
	p.t.Helper()
	p.wait()
	require.Equal(p.t, status, p.cmd.ProcessState.ExitCode(), "%v:\n%s", p.cmd.Args[1:], p.output())
	return p.output()
}

func (p *toolProcess) prints(text string) *toolProcess {
	p.t.Helper()
	for deadline := time.Now().Add(processWait); !strings.Contains(p.output(), text); time.Sleep(5 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "%v did not print %q:\n%s", p.cmd.Args[1:], text, p.output())
	}
	return p
}

// scriptedSite answers with its replies in turn, and then keeps to the last.
type scriptedSite struct {
	*httptest.Server
	mu   sync.Mutex
	hits []siteHit
}

type siteHit struct {
	*http.Request
	body string
	at   time.Time
}

func newScriptedSite(t *testing.T, replies ...http.HandlerFunc) *scriptedSite {
	s := &scriptedSite{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		reply := replies[min(len(s.hits), len(replies)-1)]
		s.hits = append(s.hits, siteHit{r, string(body), time.Now()})
		s.mu.Unlock()
		reply(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *scriptedSite) got() []siteHit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.hits)
}

func (s *scriptedSite) await(t *testing.T, hits int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(s.got()) >= hits }, processWait, 5*time.Millisecond)
}

func (s *scriptedSite) host() string { return s.Listener.Addr().String() }

// secretURL has a password and a query.
func (s *scriptedSite) secretURL() string {
	return fmt.Sprintf("http://ann:%s@%s/path?token=%[1]s", canary, s.host())
}

// replyWith sends the body that Slack does, and headers given as name and value.
func replyWith(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "ok")
	}
}

func replyNever(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func replyAfter(gate <-chan struct{}, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-gate:
			w.WriteHeader(status)
		case <-r.Context().Done():
		}
	}
}
