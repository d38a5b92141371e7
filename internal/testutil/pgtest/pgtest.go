// Package pgtest starts PostgreSQL and PgBouncer for tests, on loopback, from the
// programs that are installed. A test that needs a missing program is skipped,
// or fails if RESILIENT_REQUIRE_POSTGRES is set.
package pgtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/ports"
)

// User is the superuser of each server, and Password is its password.
const (
	User     = "tester"
	Password = "s3cr3t-of-the-test"
)

// Server is a PostgreSQL server with its default settings, but for those given.
type Server struct {
	// URL leads to the database postgres, as User.
	URL  string
	Port int

	dir      string
	settings []string
	process  *process
}

// Start starts a server that ends with the test. Each setting is name=value.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := newServer(t, settings)
	t.Cleanup(s.remove)
	s.initialize(t)
	return s
}

// Shared is one server for many tests, since making one takes a second. The zero
// value is ready. TestMain must call Stop.
type Shared struct {
	mu     sync.Mutex
	server *Server
}

// Server starts the server if this is the first test to ask.
func (s *Shared) Server(t testing.TB) *Server {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server == nil {
		s.server = newServer(t, []string{"max_connections=300"})
		s.server.initialize(t)
	}
	return s.server
}

// Stop ends the server, if it was started.
func (s *Shared) Stop() {
	if s.server != nil {
		s.server.remove()
	}
}

func newServer(t testing.TB, settings []string) *Server {
	t.Helper()
	find(t, "postgres")
	port := ports.Reserve(t)
	return &Server{URL: urlOf(port), Port: port, dir: serverDir(t), settings: settings}
}

func urlOf(port int) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/postgres?sslmode=disable", User, Password, port)
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) initialize(t testing.TB) {
	t.Helper()
	run(t, s.dir, "initdb", "--pgdata", s.data(), "--username", User, "--pwfile", writeFile(t, s.dir, "password", Password),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	s.Restart(t)
}

// Restart starts a server that is not running, on its port and with its data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	args := []string{"-D", s.data(), "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	s.process = start(t, s.dir, "database system is ready to accept", "postgres", args...)
}

// Kill ends all of the server's processes with SIGKILL, as a crash would.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	require.NoError(t, killWithChildren(s.process.Process))
	<-s.process.exited
}

func (s *Server) remove() {
	if s.process != nil {
		s.process.stop(syscall.SIGQUIT)
	}
	os.RemoveAll(s.dir)
}

// Replica starts a read-only standby of s.
func (s *Server) Replica(t testing.TB) *Server {
	t.Helper()
	replica := newServer(t, s.settings)
	t.Cleanup(replica.remove)
	run(t, replica.dir, "pg_basebackup", "--dbname", s.URL, "--pgdata", replica.data(), "--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	replica.Restart(t)
	return replica
}

// Promote makes a standby a primary.
func (s *Server) Promote(t testing.TB) {
	t.Helper()
	run(t, s.dir, "pg_ctl", "promote", "--pgdata", s.data(), "--wait")
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return fmt.Sprintf("127.0.0.1:%d", s.Port) }

// BouncerPool is how many connections to the server a Bouncer has for each user and database.
const BouncerPool = 8

// Bouncer starts PgBouncer in transaction mode in front of s, and returns its URL.
// Each transaction gets the server connection that was idle longest.
func (s *Server) Bouncer(t testing.TB) string {
	t.Helper()
	find(t, "pgbouncer")
	dir, port := serverDir(t), ports.Reserve(t)
	t.Cleanup(func() { os.RemoveAll(dir) })
	config := writeFile(t, dir, "pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
max_client_conn = 500
`, s.Port, port, writeFile(t, dir, "users", fmt.Sprintf("%q %q\n", User, Password)), BouncerPool))
	p := start(t, dir, "process up", "pgbouncer", config)
	t.Cleanup(func() { p.stop(os.Kill) })
	return urlOf(port)
}
