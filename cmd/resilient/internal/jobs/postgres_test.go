package jobs

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/pgtest"
)

func TestJobsInPostgreSQLNeverShowThePassword(t *testing.T) {
	t.Parallel()
	server, shell, site := pgtest.Start(t), newToolShell(t), newScriptedSite(t, replyWith(200), replyWith(404), replyNever)
	shown := strings.Replace(server.URL, ":"+pgtest.Password, "", 1)
	withStore := func(args ...string) []string { return append(args, "--store", server.URL, "--pg-schema", "shop") }
	var all strings.Builder
	run := func(status int, args ...string) string {
		out := shell.run(status, args...)
		all.WriteString(out)
		return out
	}
	assert.Contains(t, run(2, withStore("jobs", "list")...), "job tables are missing")

	conn, err := pgx.Connect(t.Context(), server.URL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), run(0, "jobs", "schema", "--pg-schema", "shop"))
	require.NoError(t, err)
	assert.Contains(t, run(0, withStore("jobs", "list")...), "no jobs found in "+shown)

	run(0, withStore("repeat", site.URL, "--id", "good")...)
	assert.Contains(t, run(1, withStore("repeat", site.URL, "--id", "bad", "--max-attempts", "1")...), "--store '"+shown+"' --pg-schema shop")
	assert.Regexp(t, `\nbad +failed .*\ngood +succeeded `, run(0, withStore("jobs", "list")...))
	assert.Contains(t, run(2, withStore("jobs", "show", "absent")...), "no such job in "+shown)
	assert.Contains(t, run(0, "work", "--pg-schema", "shop", "--store", shown+"&password="+pgtest.Password), "done: 0 jobs")
	assert.Contains(t, shell.with("RESILIENT_STORE="+shown, "PGPASSWORD="+pgtest.Password).run(0, "jobs", "list", "--pg-schema", "shop"), "good")

	assert.Contains(t, run(2, "work", "--store", strings.Replace(server.URL, "@", "x@", 1)), "the user or the password is wrong")
	for _, args := range [][]string{
		{"work", "--store", strings.Replace(server.URL, "@", "/x@", 1)},
		{"work", "--store", strings.Replace(server.URL, "postgres:", "postgres", 1)},
		{"work", "--store", "host=127.0.0.1 password=" + pgtest.Password},
		{"work", "--store", "jdbc:postgresql://127.0.0.1/db?password=" + pgtest.Password},
		{"work", "--store", server.URL, "--pg-schema", server.URL},
		{"jobs", "schema", server.URL},
	} {
		run(2, args...)
	}

	p := shell.start(withStore("repeat", site.URL, "--id", "cut", "--lease", "500ms")...)
	site.await(t, 3)
	server.Kill(t)
	assert.Contains(t, p.exits(2), "job store "+shown)
	assert.NotContains(t, all.String()+p.output(), pgtest.Password)
}
