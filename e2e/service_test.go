//go:build unix

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/pgtest"
	"github.com/resilient/resilient/internal/testutil/ports"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

// shopPrefix begins the keys of a service in Redis. It is not the default, so it can be forgotten.
const shopPrefix = "shop:"

// service is three replicas of the shop, each a process that watches the same Redis.
// Tests work on it as somebody on call would: with the tool, and the page that the tool serves.
type service struct {
	t        *testing.T
	redis    *redistest.Server
	replicas []*replica
}

// startService gives each replica the store of jobs in the schema at its place, if there are any.
func startService(t *testing.T, schemas ...string) *service {
	s := &service{t: t, redis: redistest.Start(t)}
	for i := range 3 {
		r := &replica{t: t, config: replicaConfig{Listen: ports.Address(t), Redis: s.redis.URL, Prefix: shopPrefix}}
		if len(schemas) > 0 {
			r.config.Postgres, r.config.Schema = postgresURL(t), schemas[i]
		}
		r.start()
		s.replicas = append(s.replicas, r)
	}
	return s
}

var (
	postgres    pgtest.Shared
	usePostgres sync.Once
	schemaCount atomic.Int64
)

func postgresURL(t *testing.T) string {
	usePostgres.Do(func() { afterAll(postgres.Stop) })
	return postgres.Server(t).URL
}

func newSchema() string { return fmt.Sprint("jobs", schemaCount.Add(1)) }

// spawn starts a process that ends with the test, and returns the first line that it prints.
func spawn(t *testing.T, process *exec.Cmd) string {
	child.DieWithParent(process)
	command.Must(process.StdinPipe())
	output := bufio.NewReader(command.Must(process.StdoutPipe()))
	require.NoError(t, process.Start())
	t.Cleanup(func() { kill(process) })
	line, err := output.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func kill(process *exec.Cmd) { _, _ = process.Process.Kill(), process.Wait() }

type replica struct {
	t       *testing.T
	config  replicaConfig
	process *exec.Cmd
}

func (r *replica) start() {
	r.process = exec.Command(os.Args[0], "-test.run=^TestReplica$")
	r.process.Env = append(os.Environ(), replicaVariable+"="+string(command.Must(json.Marshal(r.config))))
	r.config.Listen = spawn(r.t, r.process)
	require.Regexp(r.t, `^127\.0\.0\.1:\d+$`, r.config.Listen)
}

// String returns the name that the page and the tool give it.
func (r *replica) String() string { return r.config.Listen + "/admin" }

func (r *replica) restart() {
	kill(r.process)
	r.start()
}

func (r *replica) freeze() { require.NoError(r.t, r.process.Process.Signal(syscall.SIGSTOP)) }
func (r *replica) thaw()   { require.NoError(r.t, r.process.Process.Signal(syscall.SIGCONT)) }

func (r *replica) slowDown(by time.Duration) { r.ask("/slow?by=" + by.String()) }
func (r *replica) fail(name string)          { r.ask("/fail?name=" + name) }

// values returns what a key is for each command, without going through the admin handler.
func (r *replica) values(key string) map[string]string { return r.ask("/values?key=" + key) }

func (r *replica) ask(path string) (answer map[string]string) {
	response, err := http.Get("http://" + r.config.Listen + path)
	require.NoError(r.t, err)
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&answer) // most paths answer with nothing
	return answer
}

// has waits until the replicas have these values of a command's key.
func (s *service) has(name, key string, values ...string) {
	s.t.Helper()
	var now []string
	for end := time.Now().Add(*patience); !slices.Equal(now, values) && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		now = nil
		for _, r := range s.replicas[:len(values)] {
			now = append(now, r.values(key)[name])
		}
	}
	require.Equal(s.t, values, now, "%s of %s", key, name)
}

// addresses returns the flags that name some replicas, or with none given, all.
func (s *service) addresses(places ...int) (flags string) {
	for i, r := range s.replicas {
		if len(places) == 0 || slices.Contains(places, i) {
			flags += " --addr " + r.String()
		}
	}
	return flags
}

// store returns the flags that name the document which the replicas watch.
func (s *service) store() string { return " --redis " + s.redis.URL + " --redis-prefix " + shopPrefix }

// dashboard runs "resilient dashboard" with the flags, and opens it unlocked.
func (s *service) dashboard(flags, fragment string) *tab {
	address := strings.TrimPrefix(spawn(s.t, tool(s.t, "dashboard --listen 127.0.0.1:0"+s.addresses()+flags)), "Dashboard: ")
	p := open(s.t, address+fragment)
	p.click("#access")
	p.fill("#token", token, kb.Enter)
	p.sees("#access", "Lock")
	return p
}

var builtTool = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		return "", err
	}
	afterAll(func() { _ = os.RemoveAll(dir) })
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "../cmd/resilient").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return filepath.Join(dir, "resilient"), nil
})

func tool(t *testing.T, line string) *exec.Cmd {
	path, err := builtTool()
	require.NoError(t, err)
	process := exec.Command(path, strings.Fields(line)...)
	process.Env = append(os.Environ(), "RESILIENT_TOKEN="+token, "RESILIENT_ADDR=")
	return process
}

// run runs the tool, which must exit with status and print each text. It returns all that it printed.
func (s *service) run(status int, line string, texts ...string) string {
	s.t.Helper()
	process := tool(s.t, line)
	output, err := process.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(s.t, err)
	}
	s.t.Logf("$ resilient %s\n%s", line, output)
	require.Equal(s.t, status, process.ProcessState.ExitCode(), "the exit status of %s", line)
	for _, text := range texts {
		assert.Contains(s.t, string(output), text)
	}
	return string(output)
}

// changeID finds the id by which the tool has offered to take a change back.
func (s *service) changeID(output string) string {
	s.t.Helper()
	found := regexp.MustCompile(`resilient undo (\w+)`).FindStringSubmatch(output)
	require.NotNil(s.t, found, "no undo is offered")
	return found[1]
}

// names lists replicas as a report does.
func names(replicas ...*replica) string {
	var all []string
	for _, r := range replicas {
		all = append(all, r.String())
	}
	return strings.Join(slices.Sorted(slices.Values(all)), ", ")
}
