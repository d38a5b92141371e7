package pgstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/storetest"
	"github.com/resilient/resilient/internal/testutil/pgtest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	suite := func(t *testing.T, url string) {
		storetest.Run(t, func(t *testing.T) durable.Store { return open(t, Config{URL: url, Schema: newName()}) })
	}
	directAndPooled(t, suite)
	t.Run("serializable by default", func(t *testing.T) {
		suite(t, shared.Server(t).URL+"&default_transaction_isolation=serializable")
	})
}

func creations(from, to int) (writes []durable.Write) {
	for i := from; i < to; i++ {
		id := strconv.Itoa(i)
		writes = append(writes, durable.Write{ID: id, Key: "k/w/" + id, Data: []byte(id)})
	}
	return writes
}

func TestOverlappingBatchesDoNotDeadlock(t *testing.T) {
	r := newRig(t)
	var ids []string
	for i := range 100 {
		ids = append(ids, strconv.Itoa(i))
	}
	var group errgroup.Group
	for seed := range uint64(4) {
		store, random := r.otherStore(), rand.New(rand.NewPCG(seed, 0))
		group.Go(func() error {
			for range 40 {
				records, err := store.Get(t.Context(), ids)
				if err != nil {
					return err
				}
				var writes []durable.Write
				for _, i := range random.Perm(len(ids)) {
					w := durable.Write{ID: ids[i], Revision: records[i].Revision, OldKey: string(records[i].Data)}
					if w.Revision == 0 || random.IntN(3) > 0 {
						w.Key = fmt.Sprintf("k/%d/%d", random.IntN(3), i)
						w.Data = []byte(w.Key)
					}
					writes = append(writes, w)
				}
				if _, err := store.Commit(t.Context(), writes); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	r.totalsAreExact()
}

func TestPlansMadeForAnEmptyTableServeAFullOne(t *testing.T) {
	r := newRig(t)
	r.exec("ALTER TABLE {schema}.resilient_jobs SET (autovacuum_enabled = off)")
	r.exec("VACUUM ANALYZE {schema}.resilient_jobs")
	tx := r.begin(pgx.ReadCommitted)
	rowsRead := func(sql string) (n int) {
		read := r.store.schema.fill(`SELECT sum(pg_stat_get_xact_tuples_returned(c.oid)) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE nspname = $1 AND relname LIKE 'resilient_jobs%'`)
		var before int
		require.NoError(t, tx.QueryRow(t.Context(), read, string(r.store.schema)).Scan(&before))
		_, err := tx.Exec(t.Context(), r.store.schema.fill("SELECT {schema}."+sql))
		require.NoError(t, err)
		require.NoError(t, tx.QueryRow(t.Context(), read, string(r.store.schema)).Scan(&n))
		return n - before
	}
	calls := []string{
		"resilient_get('{7,8}')", "resilient_ids('5', 2)", "resilient_scan('k/w/5', 'z', 2)", "resilient_count('k/w/9998', 'z')",
		"resilient_insert(1, '{a,b}', '{a,b}', '{a,b}')", "resilient_update(2, '{a,b}', '{1,1}', '{c,d}', '{c,d}', '{a,b}', '{c,d}')",
		"resilient_delete('{a,b}', '{2,2}')",
	}
	for _, call := range calls {
		rowsRead(call)
	}
	_, err := r.store.Commit(t.Context(), creations(0, 10_000))
	require.NoError(t, err)
	for _, call := range calls {
		require.Less(t, rowsRead(call), 20, call)
	}
	require.Greater(t, rowsRead("resilient_count('', 'z')"), 9999, "the measure counts rows")
}

func TestTotalsFollowChangesByHandAndStaySmall(t *testing.T) {
	r := newRig(t)
	for i := range 50 {
		_, err := r.store.Commit(t.Context(), creations(i, i+1))
		require.NoError(t, err)
	}
	r.exec("DELETE FROM {schema}.resilient_jobs WHERE length(id) = 1")
	r.exec("INSERT INTO {schema}.resilient_wakeups (key) SELECT '' FROM generate_series(1, 3000)")
	r.eventually("compaction", func() bool {
		r.store.announcer.wake()
		return r.number("SELECT count(*) FROM {schema}.resilient_totals") == 1 && r.number("SELECT count(*) FROM {schema}.resilient_wakeups") < 1100
	})
	totals, err := r.store.Totals(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]int{"k/w/": 40}, totals)

	r.exec("TRUNCATE {schema}.resilient_jobs")
	totals, err = r.store.Totals(t.Context())
	require.NoError(t, err)
	require.Empty(t, totals)
}

func TestLeasesAreRenewedWhileTheJobsTableIsLocked(t *testing.T) {
	r := newRig(t)
	session, err := r.store.OpenSession(t.Context(), time.Minute)
	require.NoError(t, err)
	tx := r.begin(pgx.ReadCommitted)
	_, err = tx.Exec(t.Context(), r.store.schema.fill("LOCK {schema}.resilient_jobs"))
	require.NoError(t, err)
	var readers errgroup.Group
	for range 2 * workConnections {
		readers.Go(func() error {
			_, err := r.store.Get(t.Context(), []string{"a"})
			return err
		})
	}
	r.eventually("the readers to take every connection", func() bool { return r.store.work.current.Stat().AcquiredConns() == workConnections })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, r.store.RenewSession(ctx, session))
	require.NoError(t, tx.Rollback(ctx))
	require.NoError(t, readers.Wait())
}

func TestAcknowledgedJobsSurviveACrashOfAServerThatCommitsLazily(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "synchronous_commit=off", "wal_writer_delay=10s")
	r := newRigAt(t, server.URL)
	for i := range 20 {
		require.NoError(t, r.kind.Enqueue(t.Context(), strconv.Itoa(i), "a"))
	}
	server.Kill(t)
	server.Restart(t)
	r.startWorker()
	for i := range 20 {
		r.succeeds(strconv.Itoa(i), "A")
	}
}

func TestConnectsAgainWhenTheServerWasReadOnly(t *testing.T) {
	r := newRig(t)
	_, err := r.store.work.current.Exec(t.Context(), "SET default_transaction_read_only = on") // on its only connection
	require.NoError(t, err)
	_, err = r.store.Commit(t.Context(), creations(0, 1))
	require.ErrorContains(t, err, "read-only")
	_, err = r.store.Commit(t.Context(), creations(0, 1))
	require.NoError(t, err)
}

func TestUsesTheHooksOfTheUsersPool(t *testing.T) {
	config, err := pgxpool.ParseConfig(strings.Replace(shared.Server(t).URL, pgtest.Password, "expired", 1))
	require.NoError(t, err)
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		c.Password = pgtest.Password
		return nil
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET application_name = hooked")
		return err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()
	name, err := queryRow[string](t.Context(), open(t, Config{Pool: pool, Schema: newName()}), "SHOW application_name")
	require.NoError(t, err)
	require.Equal(t, "hooked", name)
}

func TestWorksInADatabaseThatPublishesAllTables(t *testing.T) {
	database := newName()
	_, err := connect(t, shared.Server(t).URL).Exec(t.Context(), "CREATE DATABASE "+database)
	require.NoError(t, err)
	r := newRigAt(t, strings.Replace(shared.Server(t).URL, "/postgres?", "/"+database+"?", 1))
	r.exec("CREATE PUBLICATION everything FOR ALL TABLES")
	_, err = r.kind.Do(t.Context(), "a", "a")
	require.NoError(t, err)
	require.NoError(t, r.store.announcer.compact())
}

func TestCloseLeavesTheUsersPoolOpenAndNoConnectionBehind(t *testing.T) {
	name := newName()
	r := newRigAt(t, shared.Server(t).URL+"&application_name="+name)
	_, err := r.kind.Do(t.Context(), "a", "a")
	require.NoError(t, err)
	require.NoError(t, r.queue.Close())
	require.NoError(t, r.store.Close())
	r.eventually("only the pool's connection to be left", func() bool {
		return r.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = '"+name+"'") == 1
	})
	require.ErrorContains(t, r.store.CloseSession(t.Context(), "a"), "closed")
}

func TestCountOfTheRestOfASection(t *testing.T) {
	r := newRig(t)
	const jobs = shortHead + 100
	var writes []durable.Write
	for i := range jobs {
		writes = append(writes, durable.Write{ID: strconv.Itoa(i), Key: fmt.Sprintf("k/d/%06d", i), Data: []byte{1}})
	}
	_, err := r.store.Commit(t.Context(), append(writes, creations(-5, 0)...))
	require.NoError(t, err)
	for _, first := range []int{0, 1, shortHead - 1, shortHead, shortHead + 1, jobs} {
		n, err := r.store.Count(t.Context(), fmt.Sprintf("k/d/%06d", first), "k/d0")
		require.NoError(t, err)
		require.Equal(t, jobs-first, n)
	}
	n, err := r.store.Count(t.Context(), "k/e/1", "k/e0")
	require.NoError(t, err)
	require.Zero(t, n)
}

func TestDeleteKeysLeavesWhatHasChangedOrIsChanging(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		r := newRigAt(t, url)
		created, err := r.store.Commit(t.Context(), creations(0, 4))
		require.NoError(t, err)
		_, err = r.store.Commit(t.Context(), []durable.Write{{ID: "1", Revision: created[1].Revision, OldKey: "k/w/1", Key: "k/d/1", Data: []byte{1}}})
		require.NoError(t, err)
		_, err = r.begin(pgx.ReadCommitted).Exec(t.Context(), r.store.schema.fill("UPDATE {schema}.resilient_jobs SET data = data WHERE id = '2'"))
		require.NoError(t, err)
		require.NoError(t, r.store.DeleteKeys(t.Context(), []string{"k/w/0", "k/w/1", "k/w/2", "k/w/missing"}))
		ids, err := r.store.IDs(t.Context(), "", 10)
		require.NoError(t, err)
		require.Equal(t, []string{"1", "2", "3"}, ids)
		r.totalsAreExact()
	})
}
