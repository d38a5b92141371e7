// Package redistest starts Redis and Valkey servers on loopback for tests.
//
// A test is skipped if its server is not installed, or fails if the variable
// RESILIENT_REQUIRE_REDIS is set.
package redistest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/ports"
)

// Product is a kind of server.
type Product string

// The products. The programs of the first two are looked for on the PATH, and
// those of OldestRedis in resilient/redis-6.2/bin in the user's cache directory.
const (
	Redis       Product = "redis"
	Valkey      Product = "valkey"
	OldestRedis Product = "redis-6.2"
)

// program returns the name or path of the product's "server" or "cli".
func (p Product) program(name string) string {
	if p != OldestRedis {
		return string(p) + "-" + name
	}
	cache, _ := os.UserCacheDir() // without one the program is not found
	return filepath.Join(cache, "resilient", string(p), "bin", "redis-"+name)
}

// Server is one process. It keeps nothing on disk, and ends with the test.
type Server struct {
	Addr, URL string

	tb      testing.TB
	product Product
	port    string
	dir     string
	args    []string
	cmd     *exec.Cmd
}

// Start starts one Redis server with more lines of configuration.
func Start(tb testing.TB, lines ...string) *Server { return Redis.Start(tb, lines...) }

// Start starts one server with more lines of configuration.
func (p Product) Start(tb testing.TB, lines ...string) *Server {
	return p.start(tb, nil, append(lines, `save ""`, "repl-diskless-sync-delay 0"))
}

func (p Product) start(tb testing.TB, args, lines []string) *Server {
	tb.Helper()
	_, err := exec.LookPath(p.program("server"))
	if err != nil && os.Getenv("RESILIENT_REQUIRE_REDIS") == "" {
		tb.Skipf("%s-server is not installed", p)
	}
	require.NoError(tb, err)

	s := &Server{tb: tb, product: p, port: strconv.Itoa(ports.Reserve(tb)), dir: tb.TempDir()}
	s.Addr = "127.0.0.1:" + s.port
	s.URL = "redis://" + s.Addr
	file := filepath.Join(s.dir, "server.conf")
	s.args = append([]string{file}, args...)
	lines = append(lines, "bind 127.0.0.1", "port "+s.port, "logfile log")
	require.NoError(tb, os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600))
	tb.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Kill ends the process at once.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Restart kills the process and starts an empty one at the same address.
func (s *Server) Restart() {
	s.Kill()
	cmd := exec.Command(s.product.program("server"), s.args...)
	cmd.Dir = s.dir
	child.DieWithParent(cmd)
	require.NoError(s.tb, cmd.Start())
	s.cmd = cmd
	s.eventually(func(c *assert.CollectT) {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		assert.Regexp(c, "PONG|NOAUTH", s.Do("PING"), "%s", log)
	})
}

// Hang makes the server accept commands and answer none for d.
func (s *Server) Hang(d time.Duration) {
	require.Equal(s.tb, "OK", s.Do("CLIENT", "PAUSE", fmt.Sprint(d.Milliseconds())))
}

// Do runs a command as the default user, and returns the reply or the error as text.
func (s *Server) Do(args ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	out, _ := exec.CommandContext(ctx, s.product.program("cli"), append([]string{"-h", "127.0.0.1", "-p", s.port}, args...)...).CombinedOutput()
	return strings.TrimSpace(string(out))
}

// Await waits until the reply to a command matches a regular expression.
func (s *Server) Await(pattern string, args ...string) {
	s.eventually(func(c *assert.CollectT) { assert.Regexp(c, pattern, s.Do(args...)) })
}

func (s *Server) eventually(check func(*assert.CollectT)) {
	s.tb.Helper()
	require.EventuallyWithT(s.tb, check, time.Minute, 20*time.Millisecond)
}
