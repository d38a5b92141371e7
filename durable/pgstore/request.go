package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// request runs a transaction on one of the connections for jobs.
func (s *Store) request(ctx context.Context, fill func(*pgx.Batch)) error {
	return s.explain(s.work.use(ctx, func(conn *pgx.Conn) error { return transact(ctx, conn, fill) }))
}

// transact runs the statements that fill queues as one transaction. All of it is
// sent at once, so a process that stalls holds no lock. The isolation level is
// named because the database's default may be another.
func transact(ctx context.Context, conn *pgx.Conn, fill func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	fill(&batch)
	batch.Queue("COMMIT")
	notes := conn.PgConn().CustomData()
	delete(notes, unconfirmedKey)
	err := send(ctx, conn, &batch)
	if err == nil && notes[unconfirmedKey] != nil {
		return errUnconfirmed
	}
	return err
}

const unconfirmedKey = "resilient.unconfirmed"

var errUnconfirmed = errors.New("the commit was canceled while it waited for a synchronous standby, so a fail-over may undo it")

// noteUnconfirmed watches for the warning with which the server answers a commit
// that it has stopped waiting for. To pgx that commit is a success. The warning's
// text depends on the server's language, and the name of its routine does not.
func noteUnconfirmed(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unconfirmedKey] = true
	}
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
	err = s.request(ctx, func(b *pgx.Batch) { b.Queue(sql, args...).QueryRow(into(&value)) })
	return value, err
}

func into(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}
