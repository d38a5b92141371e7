package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// oldestServer is the first major version of PostgreSQL that has all that the store uses.
const oldestServer = 13

// newPool returns a pool that connects as template says, but only to a server that
// takes writes. Its sockets are closed when lifetime ends.
func newPool(lifetime context.Context, template *pgxpool.Config, size int32) *pool {
	config := template.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.ShouldPing = pingIfIdle
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) (err error) {
		if template.AfterConnect != nil {
			err = template.AfterConnect(ctx, conn)
		}
		registerArrays(conn.TypeMap())
		return err
	}
	conn, theirs := config.ConnConfig, template.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, networkTimeout)
	conn.DialFunc = dialUntil(lifetime, theirs.DialFunc)
	conn.ValidateConnect = func(ctx context.Context, c *pgconn.PgConn) error {
		if err := checkServer(ctx, c); err != nil || theirs.ValidateConnect == nil {
			return err
		}
		return theirs.ValidateConnect(ctx, c)
	}
	conn.OnNotice = func(c *pgconn.PgConn, notice *pgconn.Notice) {
		noteUnconfirmed(c, notice)
		if theirs.OnNotice != nil {
			theirs.OnNotice(c, notice)
		}
	}
	conn.OnNotification = nil
	// This mode names no statement on the server, which a pooler may not support. See send.
	conn.DefaultQueryExecMode, conn.DescriptionCacheCapacity = pgx.QueryExecModeCacheDescribe, 64
	return &pool{config: config}
}

// checkServer refuses a server that cannot hold jobs, so that pgx goes on to the next host.
func checkServer(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx,
		"SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(), current_setting('transaction_read_only')::bool").ReadAll()
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	switch version, _ := strconv.Atoi(string(row[0])); {
	case version < oldestServer:
		return unfitError(fmt.Sprintf("the server is PostgreSQL %d, and jobs need %d or later", version, oldestServer))
	case string(row[1]) == "t":
		return unfitError("the server is a read-only replica: connect to the primary")
	case string(row[2]) == "t":
		return unfitError("the connection is read-only: switch default_transaction_read_only off for this user")
	}
	return nil
}

// dialUntil returns a function whose dials and connections end with lifetime.
func dialUntil(lifetime context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if lifetime.Err() != nil {
			return nil, errClosed
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(lifetime, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return socket{conn, context.AfterFunc(lifetime, func() { conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	unhook func() bool
}

func (s socket) Close() error {
	s.unhook()
	return s.Conn.Close()
}

// startingAtHost returns a copy of config that tries its nth host first, counting
// round. Each host keeps its order of attempts with and without TLS.
func startingAtHost(config *pgxpool.Config, n int) *pgxpool.Config {
	config = config.Copy()
	c := config.ConnConfig
	all := append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...)
	var starts []int
	for i, attempt := range all {
		if i == 0 || attempt.Host != all[i-1].Host || attempt.Port != all[i-1].Port {
			starts = append(starts, i)
		}
	}
	start := starts[n%len(starts)]
	all = slices.Concat(all[start:], all[:start])
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = all[0].Host, all[0].Port, all[0].TLSConfig, all[1:]
	return config
}

// checkSameDatabase makes sure that the leases are where other processes look for
// them. A lock that tx holds keeps out only the connections to its own database.
func (s *Store) checkSameDatabase(ctx context.Context, tx pgx.Tx) error {
	var lock int64
	err := tx.QueryRow(ctx, "SELECT n FROM (SELECT (random() * 1e18)::bigint n OFFSET 0) r, pg_advisory_xact_lock(n)").Scan(&lock)
	if err != nil {
		return err
	}
	var free bool
	err = s.leases.use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", lock).Scan(&free)
	})
	switch {
	case err != nil:
		return fmt.Errorf("LeaseURL: %v", withCause(err)) //nolint:errorlint // it is not to be explained again
	case free:
		return errors.New("LeaseURL leads to another database: it must be another way to the same one")
	}
	return nil
}
