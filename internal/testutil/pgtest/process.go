package pgtest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/child"
)

// find returns the path of a program, or ends the test. Debian keeps the server's
// programs out of PATH, and PgBouncer out of an ordinary user's.
func find(t testing.TB, name string) string {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	slices.Reverse(debian)
	for _, candidate := range slices.Concat([]string{name}, debian, []string{"/usr/sbin/" + name}) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("RESILIENT_REQUIRE_POSTGRES") != "" {
		t.Fatalf("%s is not installed, and RESILIENT_REQUIRE_POSTGRES asks for it", name)
	}
	t.Skipf("%s is not installed: install the packages postgresql and pgbouncer", name)
	return ""
}

// serverDir is not t.TempDir, whose parent is closed to the user that a server runs as.
func serverDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgtest")
	require.NoError(t, err)
	giveToServerUser(t, dir)
	return dir
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	giveToServerUser(t, path)
	return path
}

func command(t testing.TB, dir, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(find(t, name), args...)
	cmd.Dir, cmd.Env = dir, []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	child.DieWithParent(cmd)
	runAsServerUser(t, cmd)
	return cmd
}

func run(t testing.TB, dir, name string, args ...string) {
	t.Helper()
	output, err := command(t, dir, name, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", name, output)
}

type process struct {
	*os.Process
	exited chan struct{}
}

func (p *process) stop(signal os.Signal) {
	_ = p.Signal(signal) // it may have been killed
	<-p.exited
}

// start runs a server until its log says ready. It tries again if the server
// exits, as one does while its killed predecessor still holds the memory or the port.
func start(t testing.TB, dir, ready, name string, args ...string) *process {
	t.Helper()
	logPath := filepath.Join(dir, "log")
	var p *process
	var log []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if p == nil {
			p = launch(t, command(t, dir, name, args...), logPath)
		}
		log, _ = os.ReadFile(logPath)
		if bytes.Contains(log, []byte(ready)) {
			return p
		}
		select {
		case <-p.exited:
			p = nil
		default:
		}
	}
	if p != nil {
		p.stop(os.Kill)
	}
	t.Fatalf("%s did not start:\n%s", name, log)
	return nil
}

func launch(t testing.TB, cmd *exec.Cmd, logPath string) *process {
	t.Helper()
	log, err := os.Create(logPath)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	p := &process{cmd.Process, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // start reads the cause in the log
	}()
	return p
}
