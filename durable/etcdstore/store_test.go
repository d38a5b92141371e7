package etcdstore_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/storetest"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
	"github.com/resilient/resilient/internal/testutil/overlap"
)

func TestMain(m *testing.M) {
	overlap.Tests()
	m.Run()
}

func config(cluster *etcdtest.Cluster, prefix string) etcdstore.Config {
	c := cluster.Config()
	return etcdstore.Config{
		URL: c.URL, Prefix: prefix, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
		Username: c.Username, Password: c.Password,
	}
}

func open(t *testing.T, c etcdstore.Config) *etcdstore.Store {
	t.Helper()
	store, err := etcdstore.Open(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestContractOverTLSWithAuthentication(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{TLS: true, Auth: true})
	storetest.Run(t, func(t *testing.T) durable.Store { return open(t, config(cluster, t.Name())) })
}

func lengths(t *testing.T, store durable.Store) (*durable.Queue, *durable.Kind[string, int]) {
	queue, err := durable.New(store, durable.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { queue.Close() })
	kind, err := durable.Register(queue, durable.Spec[string, int]{
		Kind: "length",
		Run:  func(_ context.Context, s string) (int, error) { return len(s), nil },
	})
	require.NoError(t, err)
	return queue, kind
}

func TestUserNeedsOnlyItsPrefix(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Auth: true})
	root, ctx := cluster.Client(), t.Context()
	_, user := root.UserAdd(ctx, "jobs", "secret")
	_, role := root.RoleAdd(ctx, "jobs")
	_, permission := root.RoleGrantPermission(ctx, "jobs", "/mine/", "/mine0", clientv3.PermissionType(clientv3.PermReadWrite))
	_, grant := root.UserGrantRole(ctx, "jobs", "jobs")
	require.NoError(t, errors.Join(user, role, permission, grant))

	c := etcdstore.Config{URL: cluster.URL(), Prefix: "/mine", Username: "jobs", Password: "secret"}
	queue, kind := lengths(t, open(t, c))
	require.NoError(t, kind.Enqueue(ctx, "a", "x"))
	require.NoError(t, queue.Drain(ctx))
	require.NoError(t, queue.Close())

	c.Prefix = "/theirs"
	_, err := etcdstore.Open(ctx, c)
	require.ErrorContains(t, err, "permission denied")
	_, err = etcdstore.Open(ctx, etcdstore.Config{URL: cluster.URL()})
	require.ErrorContains(t, err, "user name is empty")
}

func TestClusterAtItsQuotaIsAClearError(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Flags: []string{"--quota-backend-bytes=1000000"}})
	queue, kind := lengths(t, open(t, config(cluster, "")))
	var err error
	for i := 0; err == nil && i < 500; i++ {
		err = kind.Enqueue(t.Context(), strconv.Itoa(i), strings.Repeat("x", 200_000))
	}
	require.ErrorIs(t, err, durable.ErrStoreFull)
	_, err = kind.Do(t.Context(), "more", "x")
	require.ErrorIs(t, err, durable.ErrStoreFull)
	_, err = queue.Get(t.Context(), "0")
	require.NoError(t, err)
}

func TestUnreachableClusterIsAClearErrorAndWorkResumes(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{})
	queue, kind := lengths(t, open(t, config(cluster, "")))
	require.NoError(t, kind.Enqueue(t.Context(), "before", "x"))
	cluster.Kill(0)
	ran := make(chan error, 1)
	go func() { ran <- queue.Run(t.Context()) }()

	_, opening := etcdstore.Open(t.Context(), config(cluster, ""))
	for _, err := range []error{opening, kind.Enqueue(t.Context(), "during", "x")} {
		require.ErrorContains(t, err, strings.TrimPrefix(cluster.URL(), "etcd://"))
		require.ErrorContains(t, err, "connection refused")
	}
	cluster.Restart(0)
	cluster.WaitReady()
	_, err := kind.Wait(t.Context(), "before")
	require.NoError(t, err)
	require.NoError(t, queue.Close())
	require.NoError(t, <-ran)
}

func TestRenewalsShareOneLoginAndOutlastTheirToken(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Auth: true, Flags: []string{"--auth-token-ttl=2"}})
	store, ctx := open(t, config(cluster, "")), t.Context()
	id, err := store.OpenSession(ctx, time.Minute)
	require.NoError(t, err)
	before := logins(t, cluster)
	for range 30 {
		require.NoError(t, store.RenewSession(ctx, id))
	}
	require.Less(t, logins(t, cluster)-before, 4)

	time.Sleep(4 * time.Second)
	require.NoError(t, store.RenewSession(ctx, id))
}

// logins reads the server's own count.
func logins(t *testing.T, cluster *etcdtest.Cluster) int {
	answer, err := http.Get("http://" + strings.TrimPrefix(cluster.URL(), "etcd://") + "/metrics")
	require.NoError(t, err)
	defer answer.Body.Close()
	metrics, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	n, err := strconv.Atoi(string(regexp.MustCompile(`grpc_server_started_total{grpc_method="Authenticate".*} (\d+)`).FindSubmatch(metrics)[1]))
	require.NoError(t, err)
	return n
}

func TestTotalsCountWhatWasThereAndOutlastARestartAndAWipe(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{})
	store, ctx := open(t, config(cluster, "")), t.Context()
	create := func(keys ...string) {
		for _, key := range keys {
			_, err := open(t, config(cluster, "")).Commit(ctx, []durable.Write{{ID: key, Key: key, Data: []byte("x")}})
			require.NoError(t, err)
		}
	}
	await := func(want map[string]int) {
		require.Eventually(t, func() bool {
			totals, err := store.Totals(ctx)
			return err == nil && maps.Equal(want, totals)
		}, time.Minute, 20*time.Millisecond, want)
	}
	create("a/w/1", "a/w/2", "a/x/1", "b/w/1", "b/w/2", "b/w/3")
	await(map[string]int{"a/w/": 2, "a/x/": 1, "b/w/": 3})

	cluster.Kill(0)
	_, err := store.Totals(ctx)
	require.Error(t, err, "old totals must not pass for current ones")
	cluster.Restart(0)
	cluster.WaitReady()
	create("c/w/1")
	await(map[string]int{"a/w/": 2, "a/x/": 1, "b/w/": 3, "c/w/": 1})

	cluster.Kill(0)
	cluster.Wipe(0)
	cluster.Restart(0)
	cluster.WaitReady()
	create("d/w/1")
	await(map[string]int{"d/w/": 1})
}

// Servers before 3.5.33 and 3.6.14 check their quota only for a put at the top of a transaction.
func TestOnlyACommitThatStoresHasAPutThatOlderServersCount(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{})
	store, ctx := open(t, config(cluster, "")), t.Context()
	outcomes, err := store.Commit(ctx, []durable.Write{{ID: "a", Key: "k", Data: []byte("x")}})
	require.NoError(t, err)
	_, err = store.Commit(ctx, []durable.Write{{ID: "a", Revision: outcomes[0].Revision, OldKey: "k"}})
	require.NoError(t, err)
	answer, err := cluster.Client().Get(ctx, etcdstore.DefaultPrefix+"q")
	require.NoError(t, err)
	require.Equal(t, outcomes[0].Revision, answer.Kvs[0].ModRevision)
}

func TestWatchComesBackAfterABurstWithoutLoggingIn(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Auth: true})
	store := open(t, config(cluster, ""))
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	var wakes atomic.Int64
	watching.Go(func() { store.Watch(ctx, []string{"a/"}, func() { wakes.Add(1) }) })
	awaitWakes := func(n int64) {
		require.Eventually(t, func() bool { return wakes.Load() >= n }, time.Minute, time.Millisecond)
	}
	awaitWakes(2) // one for each watch that was created
	before := logins(t, cluster)

	var writes []durable.Write
	for i := range 301 {
		writes = append(writes, durable.Write{ID: strconv.Itoa(i), Key: "a/" + strconv.Itoa(i), Data: []byte("x")})
	}
	_, err := store.Commit(ctx, writes[1:])
	require.NoError(t, err)
	awaitWakes(2 + 1 + 50 + 1) // the burst, a second of polls, and the new watch
	time.Sleep(100 * time.Millisecond)
	seen := wakes.Load()
	_, err = store.Commit(ctx, writes[:1])
	require.NoError(t, err)
	awaitWakes(seen + 1)
	require.Equal(t, before, logins(t, cluster))
}
