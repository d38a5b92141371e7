//go:build unix

package crashtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/pgtest"
)

// lease is the shortest that etcd grants.
const lease = 2 * time.Second

// rig is a store, a client of it in the test's process, and worker processes.
type rig struct {
	*testing.T
	cluster          *etcdtest.Cluster // only with etcd
	postgres         *pgtest.Server    // only with PostgreSQL
	pool             *pgxpool.Pool     // likewise
	address, journal string
	store            durable.Store
	queue            *durable.Queue
	kind             *durable.Kind[input, int64]
}

// onEachStore runs test on a SQLite file, on a PostgreSQL server and on an etcd
// cluster of that many nodes, at once.
func onEachStore(t *testing.T, nodes int, test func(*rig)) {
	t.Parallel()
	// Not subtests in parallel: those would queue for the few cores, only to sleep.
	var all sync.WaitGroup
	for _, store := range []string{"sqlite", "postgres", "etcd"} {
		all.Go(func() { t.Run(store, func(t *testing.T) { test(newRig(t, store, nodes)) }) })
	}
	all.Wait()
}

func newRig(t *testing.T, name string, nodes int) *rig {
	dir := t.TempDir()
	r := &rig{T: t, address: filepath.Join(dir, "jobs.db"), journal: filepath.Join(dir, "journal")}
	switch name {
	case "postgres":
		r.postgres = pgtest.Start(t)
		pool, err := pgxpool.New(t.Context(), r.postgres.URL)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		r.address, r.pool = r.postgres.URL, pool
	case "etcd":
		r.cluster = etcdtest.Start(t, etcdtest.Options{Nodes: nodes})
		r.address = r.cluster.URL()
	}
	require.NoError(t, os.WriteFile(r.journal, nil, 0o600))
	store, err := openStore(t.Context(), r.address)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	r.store = store
	r.queue, r.kind = r.client(store)
	return r
}

func (r *rig) client(store durable.Store) (*durable.Queue, *durable.Kind[input, int64]) {
	queue, err := durable.New(store, durable.Options{})
	require.NoError(r, err)
	r.Cleanup(func() { queue.Close() })
	kind, err := durable.Register(queue, setup{Kind: "job"}.spec(nil))
	require.NoError(r, err)
	return queue, kind
}

type process struct {
	*os.Process
	exited chan struct{}
}

// spawn starts a worker. It ends with the test at the latest.
func (r *rig) spawn(s setup) *process {
	s.Store, s.Journal, s.Kind = r.address, r.journal, cmp.Or(s.Kind, "job")
	s.Options.Lease = lease
	text, err := json.Marshal(s)
	require.NoError(r, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), setupVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
	var output bytes.Buffer
	cmd.Stderr = &output
	child.DieWithParent(cmd)
	require.NoError(r, cmd.Start())
	p := &process{cmd.Process, make(chan struct{})}
	go func() {
		defer close(p.exited)
		// -1 is a signal, which is ours. Anything else is a panic or an error.
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() > 0 || bytes.Contains(output.Bytes(), []byte("DATA RACE")) {
			r.Errorf("worker %s: %v\n%s", s.Name, cmd.ProcessState, &output)
		}
	}()
	r.Cleanup(p.kill)
	return p
}

// signal does nothing to a process that has ended.
func (p *process) signal(s syscall.Signal) { _ = p.Signal(s) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// pause stops p at a moment when it holds no lock of SQLite's, which would stop everybody.
func (r *rig) pause(p *process) {
	r.eventually("a pause outside a commit", func() bool {
		p.signal(syscall.SIGSTOP)
		time.Sleep(20 * time.Millisecond)
		ctx, cancel := context.WithTimeout(r.Context(), 200*time.Millisecond)
		defer cancel()
		err := r.store.CloseSession(ctx, "1")
		if err != nil {
			p.signal(syscall.SIGCONT)
		}
		return err == nil
	})
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(r, time.Now().Before(deadline), "waited a minute for %s", what)
	}
}

// entries returns the journal's entries of one sort.
func (r *rig) entries(what string) (entries []entry) {
	text, err := os.ReadFile(r.journal)
	require.NoError(r, err)
	for line := range bytes.Lines(text) {
		var e entry
		if json.Unmarshal(line, &e) == nil && e.What == what {
			entries = append(entries, e)
		}
	}
	return entries
}

// await waits for a worker to note something.
func (r *rig) await(worker, what string) {
	r.Helper()
	r.eventually(worker+" to note "+what, func() bool {
		return slices.ContainsFunc(r.entries(what), func(e entry) bool { return e.Worker == worker })
	})
}

func (r *rig) enqueue(id string, in input) {
	r.Helper()
	require.NoError(r, r.kind.Enqueue(r.Context(), id, in))
}

func (r *rig) wait(id string) (durable.Result[int64], error) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	return r.kind.Wait(ctx, id)
}

func (r *rig) succeeds(id string) durable.Result[int64] {
	r.Helper()
	result, err := r.wait(id)
	require.NoError(r, err)
	return result
}
