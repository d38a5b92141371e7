package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
)

// connection keeps its statements prepared. They run without a context: none
// waits for a lock, and the driver would start a goroutine for each.
type connection struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// use lends fn a connection from pool, and repeats it while the file is locked.
func (s *Store) use(ctx context.Context, pool chan *connection, fn func(*connection) error) error {
	if err := ctx.Err(); err != nil {
		return s.explain(err)
	}
	select {
	case c := <-pool:
		defer func() { pool <- c }()
		return s.explain(whileBusy(ctx, func() error { return fn(c) }))
	case <-s.closed:
		return s.explain(fs.ErrClosed)
	case <-ctx.Done():
		return s.explain(fmt.Errorf("earlier requests are still waiting for its disk or its lock: %w", ctx.Err()))
	}
}

// write calls fn in a transaction that holds the file's write lock.
func (s *Store) write(ctx context.Context, fn func(*connection) error) error {
	return s.use(ctx, s.writer, func(c *connection) error {
		return c.transaction("BEGIN IMMEDIATE", func() error { return fn(c) })
	})
}

func (c *connection) transaction(begin string, fn func() error) error {
	_, err := c.exec(begin)
	if err != nil {
		return err
	}
	err = fn()
	if err == nil {
		_, err = c.exec("COMMIT")
	}
	if err != nil {
		_, _ = c.exec("ROLLBACK") // after some errors SQLite has done so itself
	}
	return err
}

func (c *connection) prepare(query string) (*sql.Stmt, error) {
	if statement := c.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := c.conn.PrepareContext(context.Background(), query)
	if err == nil {
		c.statements[query] = statement
	}
	return statement, err
}

// exec returns the number of rows changed.
func (c *connection) exec(query string, args ...any) (int64, error) {
	statement, err := c.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *connection) row(query string, args []any, into ...any) error {
	statement, err := c.prepare(query)
	if err != nil {
		return err
	}
	return statement.QueryRow(args...).Scan(into...)
}

// rows calls scan for each row.
func (c *connection) rows(query string, args []any, scan func(*sql.Rows) error) error {
	statement, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// column returns the one column of each row.
func (c *connection) column(query string, args ...any) (values []string, err error) {
	err = c.rows(query, args, func(rows *sql.Rows) error {
		values = append(values, "")
		return rows.Scan(&values[len(values)-1])
	})
	return values, err
}

func (c *connection) close() {
	for _, statement := range c.statements {
		statement.Close()
	}
	c.conn.Close()
}
