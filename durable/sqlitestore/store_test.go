package sqlitestore_test

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/durable/storetest"
)

func open(t *testing.T, path string) *sqlitestore.Store {
	t.Helper()
	store, err := sqlitestore.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) durable.Store { return open(t, filepath.Join(t.TempDir(), "jobs.db")) })
}

func put(ctx context.Context, store durable.Store, id string) error {
	_, err := store.Commit(ctx, []durable.Write{{ID: id, Key: id, Data: []byte(id)}})
	return err
}

// outsider is another program's connection to the file.
func outsider(t *testing.T, path string, statements ...string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	for _, statement := range statements {
		_, err = db.Exec(statement)
		require.NoError(t, err)
	}
	return db
}

func TestFileIsPrivateWhateverItsName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	require.NoError(t, os.WriteFile("touched.db", nil, 0o644))
	require.NoError(t, os.Symlink("target.db", "link.db"))
	for path, file := range map[string]string{
		"a/b/jobs.db": "", "what? #1 100%.db": "", "file:é.db": "", "touched.db": "", "link.db": "target.db",
	} {
		file = cmp.Or(file, path)
		store := open(t, path)
		require.NoError(t, put(t.Context(), store, "a"))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(file + suffix)
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o600), info.Mode(), file+suffix)
		}
		require.NoError(t, store.Close())
		require.NoFileExists(t, file+"-wal")
		require.ErrorIs(t, put(t.Context(), store, "b"), fs.ErrClosed)
		ids, err := open(t, path).IDs(t.Context(), "", 10)
		require.NoError(t, err)
		require.Equal(t, []string{"a"}, ids)
	}
}

func TestOtherFilesAreRefusedAndLeftAsTheyAre(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("notes.txt", bytes.Repeat([]byte("some text\n"), 100), 0o600))
	require.NoError(t, outsider(t, "other.db", "CREATE TABLE users (name)").Close())
	require.NoError(t, open(t, "newer.db").Close())
	require.NoError(t, outsider(t, "newer.db", "PRAGMA user_version = 3").Close())
	for path, want := range map[string]string{
		"notes.txt": "not a database", "other.db": "another program's", "newer.db": "upgrade", ".": "a directory", "": "empty",
		"notes.txt/jobs.db": "not a directory",
	} {
		before, _ := os.ReadFile(path)
		_, err := sqlitestore.Open(t.Context(), path)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, path)
		after, _ := os.ReadFile(path)
		require.Equal(t, before, after)
	}
}

func TestManyOpenANewFileAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			store, err := sqlitestore.Open(t.Context(), path)
			if err != nil {
				return err
			}
			return errors.Join(put(t.Context(), store, strconv.Itoa(i)), store.Close())
		})
	}
	require.NoError(t, group.Wait())
	n, err := open(t, path).Count(t.Context(), "", "z")
	require.NoError(t, err)
	require.Equal(t, 8, n)
}

func TestLockedFileIsExplainedAndStillRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	store := open(t, path)
	other := outsider(t, path, "BEGIN IMMEDIATE")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, put(ctx, store, "a"), "another process keeps it locked")
	_, err := open(t, path).Get(t.Context(), []string{"a"})
	require.NoError(t, err)

	_, err = other.Exec("ROLLBACK")
	require.NoError(t, err)
	require.NoError(t, put(t.Context(), store, "a"))
}

func TestSessionFromBeforeARestartHasEnded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	store := open(t, path)
	id, err := store.OpenSession(t.Context(), time.Minute)
	require.NoError(t, err)
	// The clock of a machine that has restarted is days behind what it was.
	outsider(t, path, "UPDATE sessions SET expires = expires + 3 * 86400 * 1000000000")
	live, err := store.Sessions(t.Context())
	require.NoError(t, err)
	require.Empty(t, live)
	require.ErrorIs(t, store.RenewSession(t.Context(), id), durable.ErrSessionLost)
}

func TestTotalsNoticeAWriterThatDoesNotKeepThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	store := open(t, path)
	create := func(key string) {
		_, err := store.Commit(t.Context(), []durable.Write{{ID: key, Key: key, Data: []byte("x")}})
		require.NoError(t, err)
	}
	create("a/w/1")
	require.NoError(t, outsider(t, path, "INSERT INTO jobs VALUES ('old', 2, 'a/f/1', 'x'); UPDATE counter SET revision = 2").Close())
	create("a/w/2")
	totals, err := store.Totals(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]int{"a/w/": 2, "a/f/": 1}, totals)
}
