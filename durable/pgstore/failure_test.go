package pgstore

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/testutil/pgtest"
	"github.com/resilient/resilient/internal/testutil/tcpproxy"
)

// via returns the URL with other hosts.
func via(t *testing.T, address string, hosts ...string) string {
	u, err := url.Parse(address)
	require.NoError(t, err)
	return strings.Replace(address, u.Host, strings.Join(hosts, ","), 1)
}

// startPair starts a primary and its standby. Commits wait for that once synchronize is called.
func startPair(t *testing.T) (primary, standby *pgtest.Server) {
	primary = pgtest.Start(t, "client_min_messages=error")
	return primary, primary.Replica(t)
}

func (r *rig) synchronize() {
	r.exec("ALTER SYSTEM SET synchronous_standby_names = '*'")
	r.exec("SELECT pg_reload_conf()")
	r.eventually("the standby to be synchronous", func() bool {
		return r.number("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'") == 1
	})
}

const awaitingStandby = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

func TestWhatWasAcknowledgedSurvivesAPromotion(t *testing.T) {
	t.Parallel()
	primary, standby := startPair(t)
	r := newRigAt(t, via(t, primary.URL, standby.Addr(), primary.Addr()))
	r.pool = connect(t, primary.URL)
	r.synchronize()
	var attempts atomic.Int64
	charge, err := durable.Register(r.queue, durable.Spec[string, string]{
		Kind: "charge", Run: func(context.Context, string) (string, error) { attempts.Add(1); return "", nil },
	})
	require.NoError(t, err)
	require.NoError(t, r.kind.Enqueue(t.Context(), "confirmed", "a"))
	require.NoError(t, r.kind.Enqueue(t.Context(), "kept", "b"))
	_, err = r.kind.Do(t.Context(), "opens a session", "a")
	require.NoError(t, err)
	_, other := r.newQueue(r.otherStore())
	canceler, _ := r.newQueue(r.otherStore())

	standby.Kill(t)
	var calls sync.WaitGroup
	for i := range 3 {
		calls.Go(func() {
			assert.ErrorContains(t, r.kind.Enqueue(t.Context(), strconv.Itoa(i), "a"), "synchronous standby")
		})
	}
	calls.Go(func() {
		_, err := canceler.Cancel(t.Context(), "kept")
		assert.Error(t, err)
	})
	calls.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
		defer cancel()
		_, err := charge.Do(ctx, "charge", "a")
		assert.Error(t, err)
	})
	r.eventually("a job to be committed on the primary alone", func() bool {
		return r.number("SELECT count(*) FROM {schema}.resilient_jobs WHERE id IN ('0', '1', '2')") > 0
	})
	for i := range 3 {
		calls.Go(func() { assert.Error(t, other.Enqueue(t.Context(), strconv.Itoa(i), "a"), "in another process") })
	}
	calls.Wait()
	assert.Zero(t, attempts.Load())

	primary.Kill(t)
	standby.Restart(t)
	standby.Promote(t)
	_, err = r.queue.Get(t.Context(), "0")
	require.ErrorIs(t, err, durable.ErrNotFound, "the promotion does lose what was not confirmed")
	require.NoError(t, r.kind.Enqueue(t.Context(), "0", "again"))
	r.startWorker()
	r.succeeds("confirmed", "A")
	r.succeeds("kept", "B")
	r.succeeds("0", "AGAIN")
}

func TestCommitWhoseWaitForTheStandbyIsCanceledIsNoSuccess(t *testing.T) {
	t.Parallel()
	primary, standby := startPair(t)
	r := newRigAt(t, primary.URL)
	r.synchronize()
	standby.Kill(t)
	canceled := func(commit func() error) error {
		result := make(chan error, 1)
		go func() { result <- commit() }()
		r.eventually("the commit to wait", func() bool { return r.number("SELECT count(pg_cancel_backend(pid)) "+awaitingStandby) > 0 })
		return <-result
	}
	require.ErrorIs(t, canceled(func() error {
		_, err := r.store.Commit(t.Context(), creations(0, 1))
		return err
	}), errUnconfirmed)
	require.ErrorIs(t, canceled(func() error {
		_, err := r.store.OpenSession(t.Context(), time.Minute)
		return err
	}), errUnconfirmed)

	// A transaction that only finds the unconfirmed job has to wait as well.
	require.NoError(t, canceled(func() error {
		return pgx.BeginFunc(t.Context(), r.pool, func(tx pgx.Tx) error {
			_, err := r.store.Tx(tx).Create(t.Context(), creations(0, 1))
			return err
		})
	}))
	standby.Restart(t)
	outcomes, err := r.store.Commit(t.Context(), creations(0, 1))
	require.NoError(t, err)
	require.Equal(t, "0", string(outcomes[0].Data))
	r.totalsAreExact()
}

// longJob is a running job that ends when it is told to.
type longJob struct {
	finish chan struct{}
	result chan error
	queue  *durable.Queue
	quick  *durable.Kind[string, string]
}

// startLongJob's result is an error if its attempt was interrupted.
func startLongJob(t *testing.T, store *Store, lease time.Duration) *longJob {
	queue, err := durable.New(store, durable.Options{Lease: lease})
	require.NoError(t, err)
	t.Cleanup(func() { _ = queue.Abort() })
	j := &longJob{finish: make(chan struct{}), result: make(chan error, 10), queue: queue}
	began := make(chan struct{}, 10)
	j.quick, err = durable.Register(queue, durable.Spec[string, string]{Kind: "long", Run: func(ctx context.Context, in string) (string, error) {
		if in == "quick" {
			return in, nil
		}
		began <- struct{}{}
		select {
		case <-j.finish:
		case <-ctx.Done():
		}
		j.result <- ctx.Err()
		return in, ctx.Err()
	}})
	require.NoError(t, err)
	go j.quick.Do(t.Context(), "long", "long") //nolint:errcheck // result tells what became of it
	<-began
	return j
}

func (j *longJob) interruption(within time.Duration) error {
	select {
	case err := <-j.result:
		return err
	case <-time.After(within):
		close(j.finish)
		return <-j.result
	}
}

// It runs alone. The longest silence may leave one second to connect and renew in, and
// the tests that start servers can take the CPUs for longer than that.
func TestSilentConnectionsCostNoLease(t *testing.T) {
	server := shared.Server(t)
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, c := range []struct{ after, lasts time.Duration }{{0, 0}, {2 * time.Second, time.Second}, {time.Second, 6 * time.Second}} {
		cases.Go(func() {
			t.Run(fmt.Sprint("for ", c.lasts), func(t *testing.T) {
				proxy := tcpproxy.Start(t, server.Addr())
				store := open(t, Config{URL: via(t, server.URL, proxy.Addr), Schema: newName()})
				job := startLongJob(t, store, 0)
				began := time.Now()
				time.Sleep(c.after)
				proxy.Blackhole()
				time.Sleep(c.lasts)
				proxy.Restore()
				_, err := job.quick.Do(t.Context(), "quick", "quick")
				require.NoError(t, err)
				require.NoError(t, job.interruption(time.Until(began.Add(12*time.Second))))
				require.NoError(t, job.queue.Close())
			})
		})
	}
}

func TestCloseDoesNotWaitForASilentServer(t *testing.T) {
	t.Parallel()
	server := shared.Server(t)
	proxy := tcpproxy.Start(t, server.Addr())
	store := open(t, Config{URL: via(t, server.URL, proxy.Addr), Schema: newName()})
	proxy.Blackhole()
	store.announcer.add(committed, creations(0, 1), []durable.Outcome{{Applied: true}})
	var calls sync.WaitGroup
	for range 2 * workConnections {
		calls.Go(func() {
			_, err := store.Get(context.Background(), []string{"a"})
			assert.Error(t, err)
		})
	}
	calls.Go(func() { assert.Error(t, store.RenewSession(context.Background(), "a")) })
	require.Eventually(t, func() bool { return proxy.Connections() > workConnections }, patience, time.Millisecond)
	require.NoError(t, store.Close()) // the requests have no deadline
	calls.Wait()
}

func TestSlowServerGetsOneMoreConnectionForALease(t *testing.T) {
	t.Parallel()
	name := newName()
	r := newRigAt(t, shared.Server(t).URL+"&application_name="+name)
	session, err := r.store.OpenSession(t.Context(), time.Minute)
	require.NoError(t, err)
	tx := r.begin(pgx.ReadCommitted)
	_, err = tx.Exec(t.Context(), r.store.schema.fill("LOCK {schema}.resilient_sessions"))
	require.NoError(t, err)
	renewed := make(chan error, 1)
	go func() { renewed <- r.store.RenewSession(t.Context(), session) }()
	waiting := "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = '" + name + "'"
	r.eventually("a second attempt", func() bool { return r.number(waiting) == 2 })
	time.Sleep(2 * networkTimeout / raceParts)
	require.Equal(t, 2, r.number(waiting))
	require.NoError(t, tx.Rollback(t.Context()))
	require.NoError(t, <-renewed)
}

func TestLeaseIsRenewedThroughAnotherHostWhenTheFirstFallsSilent(t *testing.T) {
	t.Parallel()
	server := shared.Server(t)
	first := tcpproxy.Start(t, server.Addr())
	store := open(t, Config{URL: via(t, server.URL, first.Addr, server.Addr()) + "&connect_timeout=60", Schema: newName()})
	session, err := store.OpenSession(t.Context(), time.Minute)
	require.NoError(t, err)
	first.Blackhole()
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), networkTimeout)
		require.NoError(t, store.RenewSession(ctx, session))
		cancel()
	}
}

func TestAnotherHostIsStillTriedWithTLSFirst(t *testing.T) {
	config, _, err := parseURL("postgres://a:1,b:2/shop?sslmode=prefer")
	require.NoError(t, err)
	for n, want := range []string{"a", "b", "a"} {
		c := startingAtHost(config, n).ConnConfig
		require.Equal(t, want, c.Host)
		require.NotNil(t, c.TLSConfig)
		require.Len(t, c.Fallbacks, 3)
	}
}

func TestLeaseURLKeepsJobsRunningWhileThePoolerIsExhausted(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	server := shared.Server(t)
	bouncer := server.Bouncer(t)
	pooled := open(t, Config{URL: bouncer, Schema: newName()})
	control := startLongJob(t, pooled, lease)
	job := startLongJob(t, open(t, Config{URL: bouncer, LeaseURL: server.URL, Schema: newName()}), lease)
	application := connect(t, bouncer+"&pool_max_conns=20")
	for range pgtest.BouncerPool {
		tx, err := application.Begin(t.Context())
		require.NoError(t, err)
		defer tx.Rollback(context.Background()) //nolint:errcheck // it only frees the connection
	}
	require.Error(t, control.interruption(patience))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, pooled.RenewSession(ctx, "a"), "give pgstore.Config.LeaseURL")
	require.NoError(t, job.interruption(lease/2))
}

func TestLeaseURLMustLeadToTheSameDatabase(t *testing.T) {
	address := shared.Server(t).URL
	for leaseURL, want := range map[string]string{
		strings.Replace(address, "/postgres?", "/template1?", 1): "LeaseURL leads to another database",
		strings.Replace(address, pgtest.Password, "s3cr3t", 1):   "LeaseURL: cannot connect",
		"host=127.0.0.1 password=s3cr3t":                         "LeaseURL: the URL is not valid",
	} {
		_, err := Open(t.Context(), Config{URL: address, LeaseURL: leaseURL, Schema: newName()})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestTableLockIsNotBlamedOnAnEnqueuedID(t *testing.T) {
	t.Parallel()
	var tables sync.WaitGroup
	defer tables.Wait()
	for _, table := range []string{"jobs", "totals"} {
		r := newRig(t)
		_, err := r.begin(pgx.ReadCommitted).Exec(t.Context(), r.store.schema.fill("LOCK {schema}.resilient_"+table+" IN SHARE MODE"))
		require.NoError(t, err)
		tables.Go(func() {
			_, err := r.store.Commit(t.Context(), creations(0, 1))
			assert.ErrorContains(t, err, "another session has locked a job table")
		})
	}
}

func TestCloseDoesNotWaitForAnEnqueueTxThatWaits(t *testing.T) {
	r := newRig(t)
	first, second := r.begin(pgx.ReadCommitted), r.begin(pgx.ReadCommitted)
	require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(first), "a", "first"))
	process := second.Conn().PgConn().PID()
	enqueued, closed := make(chan error, 1), make(chan error, 1)
	go func() { enqueued <- r.kind.EnqueueTx(t.Context(), r.store.Tx(second), "a", "second") }()
	r.eventually("the second to wait", func() bool { return r.number(fmt.Sprintf("SELECT cardinality(pg_blocking_pids(%d))", process)) == 1 })
	go func() { closed <- r.queue.Close() }()
	assert.Eventually(t, func() bool { return len(closed) > 0 }, patience, time.Millisecond)
	require.NoError(t, r.store.Close())
	require.NoError(t, first.Rollback(t.Context()))
	require.NoError(t, <-enqueued)
	require.NoError(t, second.Commit(t.Context()))
	require.Equal(t, 1, r.jobs())
}
