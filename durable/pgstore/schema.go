package pgstore

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// schemaVersion is the number of the last file in migrations. A file that was
// released never changes: a change to the schema is a new one.
const schemaVersion = 1

//go:embed schema/*.sql
var migrations embed.FS

// indexOnly are the settings of a function that must reach the jobs through an index.
const indexOnly = "\nSET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off\nSET plan_cache_mode = force_generic_plan"

// ErrNoSchema means that the tables are missing or out of date, and that
// [Config.ManualSchema] forbids making them.
var ErrNoSchema = errors.New("the job tables are missing or out of date")

// schema is the checked name of a PostgreSQL schema.
type schema string

func newSchema(name string) (schema, error) {
	// The name stands inside dollar quotes and a string literal, whose escapes depend on the server's settings.
	unsafe := strings.ContainsAny(name, `$\`) || strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name)
	if unsafe || name == "" || len(name) > 63 || strings.HasPrefix(name, "pg_") {
		return "", fmt.Errorf(`pgstore: the schema name %.70q is not allowed: use 1 to 63 bytes of text without $ or \, not beginning with pg_`, name)
	}
	return schema(name), nil
}

// fill replaces the placeholders in SQL.
func (s schema) fill(sql string) string {
	quoted := pgx.Identifier{string(s)}.Sanitize()
	revisions := "'" + strings.ReplaceAll(quoted, "'", "''") + ".resilient_revisions'"
	return strings.NewReplacer("{schema}", quoted, "{revisions}", revisions, " {index only}", indexOnly).Replace(sql)
}

// channel is where the stores of this schema send their notifications.
func (s schema) channel() string {
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("resilient_%x", sum[:8])
}

const createSchema = "CREATE SCHEMA IF NOT EXISTS {schema};\n\n"

// upgrade returns the SQL that leads from that version to the current one.
func (s schema) upgrade(from int) (string, error) {
	var script strings.Builder
	for version := from + 1; version <= schemaVersion; version++ {
		sql, err := migrations.ReadFile(fmt.Sprintf("schema/%d.sql", version))
		if err != nil {
			return "", err
		}
		script.WriteString(s.fill(string(sql)))
	}
	return script.String(), nil
}

// SchemaSQL returns the statements with which [Open] creates its tables in the
// schema of that name. Run them in one transaction.
func SchemaSQL(name string) (string, error) {
	s, err := newSchema(name)
	if err != nil {
		return "", err
	}
	script, err := s.upgrade(0)
	return s.fill(createSchema) + script, err
}

// prepare makes sure that the schema and the user's rights fit. A schema that is
// up to date needs no lock, and no right to create anything.
func (s schema) prepare(ctx context.Context, tx pgx.Tx, manual bool) error {
	version, _, err := s.installed(ctx, tx)
	switch {
	case err != nil:
		return err
	case version < schemaVersion && manual:
		return fmt.Errorf("%w: the schema %q has version %d, and this program needs %d: check its name, or apply what `resilient jobs schema` prints",
			ErrNoSchema, s, version, schemaVersion)
	case version < schemaVersion:
		if err := s.migrate(ctx, tx); err != nil {
			return fmt.Errorf("creating the job tables in the schema %q: %w", s, err)
		}
	}
	return s.checkRights(ctx, tx)
}

// installed returns the version of the tables, or 0, and whether the schema itself
// exists. It reads the catalog's tables, since the server's cache of names may be
// older than a lock that was just waited for.
func (s schema) installed(ctx context.Context, tx pgx.Tx) (version int, exists bool, err error) {
	var hasTables bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'resilient_versions')`, string(s)).Scan(&exists, &hasTables)
	if err != nil || !hasTables {
		return 0, exists, err
	}
	err = tx.QueryRow(ctx, s.fill("SELECT coalesce(max(version), 0) FROM {schema}.resilient_versions")).Scan(&version)
	if version > schemaVersion {
		err = fmt.Errorf("the schema %q has version %d, which a newer release made, and this program knows %d: upgrade it", s, version, schemaVersion)
	}
	return version, exists, err
}

// migrate upgrades the schema under a lock, unless another process was quicker.
func (s schema) migrate(ctx context.Context, tx pgx.Tx) error {
	// The timeout frees the lock if this process stalls.
	_, err := tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
		pg_advisory_xact_lock(hashtext('resilient_migrate'), hashtext($1))`, string(s))
	if err != nil {
		return err
	}
	version, exists, err := s.installed(ctx, tx)
	if err != nil || version == schemaVersion {
		return err
	}
	script, err := s.upgrade(version)
	if err != nil {
		return err
	}
	if !exists { // even IF NOT EXISTS needs the right to create schemas
		script = s.fill(createSchema) + script
	}
	return tx.Conn().PgConn().Exec(ctx, script).Close()
}

// checkRights finds a missing right now, and not when the first job is pruned.
func (s schema) checkRights(ctx context.Context, tx pgx.Tx) error {
	var missing []string
	err := tx.QueryRow(ctx, `SELECT ARRAY(
		SELECT privilege || ' on ' || c.relname
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
			unnest(CASE c.relkind WHEN 'S' THEN '{USAGE}'::text[] ELSE '{SELECT,INSERT,UPDATE,DELETE}' END) privilege
		WHERE n.nspname = $1
			AND c.relname IN ('resilient_jobs', 'resilient_sessions', 'resilient_totals', 'resilient_wakeups', 'resilient_revisions')
			AND NOT CASE c.relkind WHEN 'S' THEN has_sequence_privilege(c.oid, privilege) ELSE has_table_privilege(c.oid, privilege) END
		ORDER BY 1)`, string(s)).Scan(&missing)
	if len(missing) > 0 {
		return fmt.Errorf("the user lacks rights in the schema %q: grant %s", s, strings.Join(missing, ", "))
	}
	return err
}
