package pgstore

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/testutil/pgtest"
	"github.com/resilient/resilient/internal/testutil/ports"
)

func TestTenReplicasStartAtOnce(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		name := newName()
		var group errgroup.Group
		for i := range 10 {
			group.Go(func() error {
				store, err := Open(t.Context(), Config{URL: url, Schema: name})
				if err != nil {
					return err
				}
				defer store.Close()
				_, err = store.Commit(t.Context(), creations(i, i+1))
				return err
			})
		}
		require.NoError(t, group.Wait())
		totals, err := open(t, Config{URL: url, Schema: name}).Totals(t.Context())
		require.NoError(t, err)
		require.Equal(t, map[string]int{"k/w/": 10}, totals)
	})
}

func TestSchemaNameStaysText(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"public", "Mixed Case", `a"; DROP SCHEMA public; --`, "it's {schema}", "é.%s", strings.Repeat("n", 63)} {
		store := open(t, Config{Pool: r.pool, Schema: name})
		_, kind := r.newQueue(store)
		require.NoError(t, pgx.BeginFunc(t.Context(), r.pool, func(tx pgx.Tx) error { return kind.EnqueueTx(t.Context(), store.Tx(tx), "a", name) }))
		result, err := kind.Do(t.Context(), "a", name)
		require.NoError(t, err)
		require.Equal(t, strings.ToUpper(name), result.Value)
	}
	for _, name := range []string{"a$$b", `a\b`, "a\nb", "\xff", "pg_jobs", strings.Repeat("n", 64)} {
		_, err := Open(t.Context(), Config{Pool: r.pool, Schema: name})
		require.ErrorContains(t, err, "schema name")
	}
}

// newUser makes a role without rights, and returns its name and its URL.
func (r *rig) newUser() (name, url string) {
	name = newName()
	r.exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, pgtest.Password))
	return name, strings.Replace(r.url, pgtest.User, name, 1)
}

func TestSchemaAppliedByHandServesAUserWithFewRights(t *testing.T) {
	r := newRig(t)
	user, url := r.newUser()
	name := newName()
	refusal := func(manual bool) error {
		_, err := Open(t.Context(), Config{URL: url, Schema: name, ManualSchema: manual})
		return err
	}
	require.ErrorIs(t, refusal(true), ErrNoSchema)
	require.ErrorContains(t, refusal(false), "permission denied for database")

	script, err := SchemaSQL(name)
	require.NoError(t, err)
	r.exec(script)
	require.ErrorContains(t, refusal(true), "permission denied for schema")
	r.exec(fmt.Sprintf("GRANT USAGE ON SCHEMA %[1]s TO %[2]s; GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA %[1]s TO %[2]s", name, user))
	require.ErrorContains(t, refusal(true), "DELETE on resilient_jobs")
	require.ErrorContains(t, refusal(true), "USAGE on resilient_revisions")
	r.exec(fmt.Sprintf("GRANT DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[2]s; GRANT USAGE ON ALL SEQUENCES IN SCHEMA %[1]s TO %[2]s", name, user))

	store := open(t, Config{URL: url, Schema: name})
	_, kind := r.newQueue(store)
	_, err = kind.Do(t.Context(), "a", "a")
	require.NoError(t, err)
	store.announcer.add(committed, creations(0, 1), []durable.Outcome{{Applied: true}})
	require.NoError(t, store.announcer.announce())
	require.NoError(t, store.announcer.compact())
}

func TestOwnerOfASchemaNeedsNoRightToCreateOne(t *testing.T) {
	r := newRig(t)
	user, url := r.newUser()
	r.exec("CREATE SCHEMA AUTHORIZATION " + user)
	_, err := open(t, Config{URL: url, Schema: user}).Commit(t.Context(), creations(0, 1))
	require.NoError(t, err)
}

func TestNewerSchemaIsRefused(t *testing.T) {
	r := newRig(t)
	r.exec("INSERT INTO {schema}.resilient_versions VALUES (99)")
	_, err := Open(t.Context(), Config{Pool: r.pool, Schema: string(r.store.schema)})
	require.ErrorContains(t, err, "version 99, which a newer release made")
}

// Databases hold what these files said, so a change needs a new file.
func TestMigrationsNeverChange(t *testing.T) {
	sums := []string{"67fc4de2dd63904b"}
	require.Len(t, sums, schemaVersion)
	for i, want := range sums {
		text, err := migrations.ReadFile(fmt.Sprintf("schema/%d.sql", i+1))
		require.NoError(t, err)
		sum := sha256.Sum256([]byte(strings.ReplaceAll(string(text), "\r", "")))
		require.Equal(t, want, fmt.Sprintf("%x", sum[:8]))
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	t.Parallel()
	server := shared.Server(t)
	host := fmt.Sprintf("127.0.0.1:%d", server.Port)
	for url, want := range map[string]string{
		"":                               "no database is given",
		"mysql://u:s3cr3t@" + host:       "write postgres://",
		"host=127.0.0.1 password=s3cr3t": "write postgres://",

		"postgres://u:s3cr3t@s3cr3t@" + host:                "percent-encode",
		"postgres://u:1/s3cr3t@" + host:                     "percent-encode",
		"postgres://u:1?s3cr3t@" + host:                     "percent-encode",
		"postgres://u:s3cr3t#@" + host:                      "percent-encode",
		"postgres://u:s3cr3t%zz@" + host:                    "percent-encode",
		"postgres://u:s3cr3t@127.0.0.1:port/db":             "number as the port",
		"postgres://u:s3cr3t/db":                            "write postgres://",
		"postgres://u:s3cr3t@" + host + "/db?sslmode=maybe": "sslmode is invalid",

		"postgres://u:s3cr3t@" + ports.Address(t):                   "connection refused",
		"postgres://tester:s3cr3t@" + host + "/postgres":            "the user or the password is wrong",
		"postgres://" + host + "/postgres?user=u&password=s3cr3t":   "the user or the password is wrong",
		strings.Replace(server.URL, "/postgres?", "/missing?", 1):   `database "missing" does not exist`,
		strings.Replace(server.URL, "=disable", "=require", 1):      "TLS",
		server.URL + "&default_transaction_read_only=on":            "connection is read-only",
		pgtest.Start(t).Replica(t).URL + "&sslpassword=s3cr3t-also": "read-only replica",
	} {
		_, err := Open(t.Context(), Config{URL: url})
		if assert.ErrorContains(t, err, want, url) {
			assert.NotRegexp(t, "s3cr3t|\n", err.Error())
			t.Log(err)
		}
	}
	_, err := Open(t.Context(), Config{URL: server.URL, Pool: connect(t, server.URL)})
	require.ErrorContains(t, err, "both Pool and URL")
}

func TestNameHasNoPassword(t *testing.T) {
	r := newRig(t)
	want := fmt.Sprintf("postgres://tester@127.0.0.1:%d/postgres", shared.Server(t).Port)
	require.Equal(t, want, r.store.String())
	require.Equal(t, want+"?sslmode=disable", r.otherStore().String())
}

func TestUsualFormsOfURLAreRead(t *testing.T) {
	for url, want := range map[string]string{
		"postgresql:///shop?host=/var/run/postgresql":                        "postgresql:///shop?host=/var/run/postgresql",
		"postgres://u:p%40s:s@[::1]:5433/shop\n":                             "postgres://u@[::1]:5433/shop",
		"postgres://u%40corp:p@a:1,b:2/shop?target_session_attrs=read-write": "postgres://u%40corp@a:1,b:2/shop?target_session_attrs=read-write",
		"postgres://db?password=p&user=u":                                    "postgres://db?user=u",
	} {
		_, name, err := parseURL(url)
		require.NoError(t, err, url)
		require.Equal(t, want, name)
	}
}

func TestLaterErrorsNameTheCause(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE FUNCTION {schema}.full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER full_disk BEFORE INSERT ON {schema}.resilient_jobs EXECUTE FUNCTION {schema}.full_disk()`)
	require.ErrorIs(t, r.kind.Enqueue(t.Context(), "a", "a"), durable.ErrStoreFull)
	r.exec("DROP SCHEMA {schema} CASCADE")
	_, err := r.store.Get(t.Context(), []string{"a"})
	require.ErrorContains(t, err, "the job tables were dropped")
}
