package pgstore

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientpg"
)

// This tests package resilientpg, whose own module must not require pgx.
func TestClassifyKnowsTheErrorsOfARealServer(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE {schema}.t (n int PRIMARY KEY); INSERT INTO {schema}.t VALUES (1), (2)")
	_, err := r.begin(pgx.ReadCommitted).Exec(t.Context(), r.store.schema.fill("SELECT FROM {schema}.t WHERE n = 2 FOR UPDATE"))
	require.NoError(t, err)
	for statement, want := range map[string]command.Class{
		"SELECT n FROM {schema}.t WHERE n = 0":          command.Answer,
		"INSERT INTO {schema}.t VALUES (1) RETURNING n": command.Answer,
		"SELECT 'one'::int":                             command.Answer,
		"DO $$ BEGIN RAISE 'out of stock'; END $$":      command.Answer,

		"SELECT n FROM {schema}.t WHERE n = 2 FOR UPDATE NOWAIT": command.Throttled,
		"DO $$ BEGIN RAISE serialization_failure; END $$":        command.Throttled,
		"DO $$ BEGIN RAISE deadlock_detected; END $$":            command.Throttled,

		"SELECT FROM FROM":                  command.Ignore,
		"SELECT n FROM {schema}.missing":    command.Ignore,
		"SELECT (SELECT n FROM {schema}.t)": command.Ignore,

		"DO $$ BEGIN RAISE disk_full; END $$":                                             command.Failure,
		"DO $$ BEGIN SET TRANSACTION READ ONLY; DELETE FROM {schema}.t; END $$":           command.Failure,
		"DO $$ BEGIN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(9); END $$":    command.Failure,
		"DO $$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); END $$": command.Failure,
	} {
		db, err := sql.Open("pgx", r.url)
		require.NoError(t, err)
		statement = r.store.schema.fill(statement)
		for _, err := range []error{r.pool.QueryRow(t.Context(), statement).Scan(new(int)), db.QueryRowContext(t.Context(), statement).Scan(new(int))} {
			require.Error(t, err, statement)
			assert.Equal(t, want, resilientpg.Classify(fmt.Errorf("wrapped: %w", err)), "%s: %v", statement, err)
		}
		db.Close()
	}
	for _, err := range []error{context.DeadlineExceeded, &pgconn.PgError{}, &pgconn.PgError{Code: "2"}} {
		assert.Equal(t, command.Failure, resilientpg.Classify(err))
	}
}
