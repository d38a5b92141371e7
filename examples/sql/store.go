package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/timeout"
)

// store guards a database. All its calls have the name "db", and so share one
// circuit, bulkhead and set of statistics.
type store struct {
	db   *sql.DB
	reg  *command.Registry
	name *command.Command[int, string]
	add  *command.Command[string, sql.Result]
	list *command.Command[string, *rows]
}

func newStore(reg *command.Registry, db *sql.DB) (*store, error) {
	const permits = 10
	db.SetMaxOpenConns(2 * permits) // open rows hold a connection but no permit
	db.SetMaxIdleConns(2 * permits) // the default of 2 would reconnect after each burst
	err := reg.Declare("db", func(s *config.Settings) {
		s.Timeout.Limit, s.Bulkhead.Limit, s.Retry.Enabled = 2*time.Second, permits, true
	})
	if err != nil {
		return nil, err
	}
	s := &store{db: db, reg: reg}

	s.name = command.Must(command.New(reg, command.Spec[int, string]{
		Name:     "db",
		Classify: classify,
		Run: func(ctx context.Context, id int) (name string, err error) {
			err = db.QueryRowContext(ctx, "SELECT name FROM products WHERE id = ?", id).Scan(&name)
			return name, err
		},
	}))

	s.add = command.Must(command.New(reg, command.Spec[string, sql.Result]{
		Name:       "db",
		Classify:   classify,
		AtMostOnce: true,
		Run: func(ctx context.Context, name string) (sql.Result, error) {
			return db.ExecContext(ctx, "INSERT INTO products (name) VALUES (?)", name)
		},
	}))

	s.list = command.Must(command.New(reg, command.Spec[string, *rows]{
		Name:    "db",
		Discard: func(_ string, r *rows) { r.Close() },
		Run: func(ctx context.Context, from string) (*rows, error) {
			ctx, cancel := timeout.Keep(ctx)
			r, err := db.QueryContext(ctx, "SELECT name FROM products WHERE name >= ? ORDER BY name", from)
			if err != nil {
				cancel()
				return nil, err
			}
			return &rows{Rows: r, cancel: cancel}, nil
		},
	}))
	return s, nil
}

// count needs no command of its own, since each error of its query is a failure.
func (s *store) count(ctx context.Context) (int, error) {
	return command.Do(ctx, s.reg, "db", func(ctx context.Context) (n int, err error) {
		err = s.db.QueryRowContext(ctx, "SELECT count(*) FROM products").Scan(&n)
		return n, err
	}, nil)
}

// classify tells the answers of a healthy database from its failures.
func classify(err error) command.Class {
	e, ok := errors.AsType[*sqlite.Error](err)
	if errors.Is(err, sql.ErrNoRows) || ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE {
		return command.Answer
	}
	return command.Failure
}

// rows releases its query's context when it is closed.
type rows struct {
	*sql.Rows
	cancel context.CancelFunc
}

func (r *rows) Close() error {
	defer r.cancel()
	return r.Rows.Close()
}
