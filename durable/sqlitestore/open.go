package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/clock"
)

const (
	applicationID = 0x52534c54 // "RSLT"
	readers       = 4
)

// migrations[n] takes a file from layout n to the next. An empty file has layout 0.
var migrations = [...]string{
	`CREATE TABLE jobs (id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL);
		CREATE INDEX jobs_by_key ON jobs (key);
		CREATE TABLE sessions (id TEXT PRIMARY KEY, ttl INTEGER NOT NULL, expires INTEGER NOT NULL);
		CREATE TABLE counter (revision INTEGER NOT NULL);
		INSERT INTO counter VALUES (0);`,

	// The totals are right while counted equals revision: see totals.go.
	`CREATE TABLE totals (section TEXT PRIMARY KEY, keys INTEGER NOT NULL) WITHOUT ROWID;
		ALTER TABLE counter ADD COLUMN counted INTEGER NOT NULL DEFAULT 0;`,
}

const layout = len(migrations)

// Store is a [durable.Store] in a file.
type Store struct {
	path string
	db   *sql.DB
	// A connection is in its channel while it is free.
	writer, readers chan *connection
	closed          chan struct{}
	close           func() error
}

var _ durable.Store = (*Store)(nil)

// Open opens the store at path. It makes the file and its directories, for this
// user alone, if they are missing, and refuses a file that holds anything else.
func Open(ctx context.Context, path string) (*Store, error) {
	if path == "" {
		return nil, errors.New("job store: the path is empty: name a file, such as jobs.db")
	}
	s := &Store{path: path, writer: make(chan *connection, 1), readers: make(chan *connection, readers), closed: make(chan struct{})}
	s.close = sync.OnceValue(s.shutDown)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := s.open(ctx); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	path, err := filepath.Abs(s.path)
	if err != nil {
		return err
	}
	creating.Lock()
	err = create(path)
	creating.Unlock()
	if err != nil {
		return err
	}
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		// fullfsync is for macOS, whose fsync stops at the drive's cache.
		"_pragma": {"synchronous(FULL)", "fullfsync(ON)", "journal_size_limit(67108864)"},
	}.Encode()}
	s.db, err = sql.Open("sqlite", dsn.String())
	if err != nil {
		return err
	}
	var connections []*connection
	defer func() {
		if err != nil {
			for _, c := range connections {
				c.close()
			}
			s.db.Close()
		}
	}()
	for range 1 + readers {
		c := &connection{statements: map[string]*sql.Stmt{}}
		if err := whileBusy(ctx, func() (err error) { c.conn, err = s.db.Conn(ctx); return err }); err != nil {
			return err
		}
		connections = append(connections, c)
		if len(connections) > 1 {
			s.readers <- c
		} else if err := whileBusy(ctx, c.setUp); err != nil {
			return err
		}
	}
	s.writer <- connections[0]
	return nil
}

// creating keeps SQLite from a new file until create has closed it.
var creating sync.Mutex

// create never opens a file that exists: closing it again would drop the locks
// that SQLite holds on it anywhere in this process.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch target, notLink := os.Readlink(path); {
	case errors.Is(err, fs.ErrNotExist) && notLink == nil: // a link to a file that is yet to be made
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		return create(target)
	case err == nil && !info.Mode().IsRegular():
		return errors.New("it is a directory or a device: name a file, such as jobs.db")
	case err == nil && info.Size() == 0:
		_ = os.Chmod(path, 0o600) // unless another user made it for us
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// setUp brings the file to the present layout. It changes no file that is not ours.
func (c *connection) setUp() error {
	version, err := c.inspect()
	if err != nil {
		return err
	}
	var mode string
	if err := c.row("PRAGMA journal_mode = WAL", nil, &mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system does not support SQLite's write-ahead log: use a local disk")
	}
	if version == layout {
		return nil
	}
	return c.transaction("BEGIN IMMEDIATE", func() error {
		version, err := c.inspect() // another process may have been quicker
		if err != nil {
			return err
		}
		_, err = c.exec(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d", strings.Join(migrations[version:], "\n"), applicationID, layout))
		return err
	})
}

// inspect returns the layout of the file.
func (c *connection) inspect() (version int, err error) {
	var application, tables int
	err = c.row(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, nil, &application, &version, &tables)
	switch {
	case err != nil:
		return 0, err
	case application == 0 && tables == 0:
		return 0, nil
	case application != applicationID:
		return 0, errors.New("it is another program's database: give the jobs a file of their own")
	case version > layout:
		return 0, fmt.Errorf("it has layout %d, and this release reads up to %d: upgrade", version, layout)
	}
	return max(version, 1), nil
}

// Close waits for the requests under way and closes the file.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	close(s.closed)
	for range readers {
		(<-s.readers).close()
	}
	(<-s.writer).close()
	return s.explain(s.db.Close())
}

// whileBusy repeats fn while another connection holds the lock that it needs.
// SQLite's own waiting backs off to 100ms, at which a busy neighbour starves it.
func whileBusy(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		if code(err)&0xff != sqlite3.SQLITE_BUSY {
			return err
		}
		if err := clock.Sleep(ctx, time.Millisecond); err != nil {
			return fmt.Errorf("another process keeps it locked: %w", err)
		}
	}
}

func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}

// explain names the file in an error. Nil stays nil.
func (s *Store) explain(err error) error {
	switch c := code(err); {
	case err == nil:
		return nil
	case c == sqlite3.SQLITE_FULL || c == sqlite3.SQLITE_IOERR_SHMSIZE || errors.Is(err, syscall.ENOSPC):
		err = fmt.Errorf("%w: free some space on its disk: %w", durable.ErrStoreFull, err)
	case c == sqlite3.SQLITE_IOERR_WRITE:
		err = fmt.Errorf("the file cannot be written: check its disk, quota and size limit: %w", err)
	}
	return fmt.Errorf("job store %s: %w", s.path, err)
}
