package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// transact runs the statements that fill queues as one transaction. All of it is
// sent at once, so a process that stalls holds no lock. The isolation level is
// named because the database's default may be another.
func (s *Store) transact(ctx context.Context, pool *pgxpool.Pool, fill func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	fill(&batch)
	batch.Queue("COMMIT")
	err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return send(ctx, conn.Conn(), &batch) })
	if codeOf(err) == readOnlyTransaction {
		pool.Reset() // after a fail-over, new connections may reach the new primary
	}
	return s.explain(err)
}

// send prepares the statements, once for each connection, unless it leads to a pooler.
func send(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	direct, err := isDirect(ctx, conn)
	for i := 0; direct && err == nil && i < batch.Len(); i++ {
		sql := batch.QueuedQueries[i].SQL
		_, err = conn.Prepare(ctx, sql, sql)
	}
	if err != nil {
		return err
	}
	return conn.SendBatch(ctx, batch).Close()
}

// isDirect reports whether conn leads to the server itself. A pooler such as
// PgBouncer shows by giving its client a process id of its own making.
func isDirect(ctx context.Context, conn *pgx.Conn) (bool, error) {
	const key = "resilient.direct"
	notes := conn.PgConn().CustomData()
	if direct, known := notes[key].(bool); known {
		return direct, nil
	}
	var process int64
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&process); err != nil {
		return false, err
	}
	direct := process == int64(conn.PgConn().PID())
	notes[key] = direct
	return direct, nil
}

// queryRow runs one statement that returns one value.
func queryRow[T any](ctx context.Context, s *Store, sql string, args ...any) (value T, err error) {
	err = s.transact(ctx, s.work, func(b *pgx.Batch) { b.Queue(sql, args...).QueryRow(into(&value)) })
	return value, err
}

func into(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}
