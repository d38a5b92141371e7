package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resilient/resilient/durable"
)

// DefaultSchema holds the tables unless [Config.Schema] names another.
const DefaultSchema = "resilient"

const (
	workConnections = 4
	// networkTimeout limits connecting, and each request that the store makes by itself.
	networkTimeout = 5 * time.Second
)

// Config says where the jobs are kept. Give either Pool or URL.
type Config struct {
	// Pool gives the address, credentials, hooks and tracer. The store opens up to
	// six connections of its own with them and takes none from Pool, so that an
	// application which has exhausted its pool does not lose its leases.
	Pool *pgxpool.Pool
	// URL is postgres://user:password@host:port/database, with any parameters that
	// pgx knows. What it leaves out is taken from the PG variables and ~/.pgpass.
	URL string
	// Schema holds the tables and functions, whose names all begin with resilient_.
	// It may hold others too. Default: [DefaultSchema].
	Schema string
	// ManualSchema makes Open fail instead of creating or upgrading the tables. It
	// is for teams that apply [SchemaSQL] with their own migrations.
	ManualSchema bool
}

// Store is a [durable.Store] in PostgreSQL. It is safe for concurrent use.
type Store struct {
	name   string // has no password
	schema schema
	sql    statements
	// Leases have a connection of their own, so that slow requests cannot hold up a renewal.
	work, leases *pgxpool.Pool
	announcer    *announcer
}

var _ durable.KeyWatcher = (*Store)(nil)

// Open connects, creates or upgrades the schema if need be, and checks that the
// user may do all that a store does. Any number of processes may call it at once.
func Open(ctx context.Context, c Config) (*Store, error) {
	schema, err := newSchema(cmp.Or(c.Schema, DefaultSchema))
	if err != nil {
		return nil, err
	}
	config, name, err := c.poolConfig()
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	s := &Store{name: name, schema: schema, sql: newStatements(schema)}
	s.work, err = newPool(config, workConnections)
	if err != nil {
		return nil, s.explain(err)
	}
	s.leases, err = newPool(config, 1)
	if err != nil {
		s.work.Close()
		return nil, s.explain(err)
	}
	s.announcer = startAnnouncer(s)
	if err := s.prepare(ctx, c.ManualSchema); err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

// poolConfig also returns a name for the database that has no password in it.
func (c Config) poolConfig() (*pgxpool.Config, string, error) {
	switch {
	case c.Pool != nil && c.URL != "":
		return nil, "", errors.New("both Pool and URL are set: give one of them")
	case c.URL != "":
		return parseURL(c.URL)
	case c.Pool == nil:
		return nil, "", errors.New("no database is given: set Pool or URL")
	}
	config := c.Pool.Config()
	conn := config.ConnConfig
	name := url.URL{Scheme: "postgres", User: url.User(conn.User), Host: net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))), Path: conn.Database}
	return config, name.String(), nil
}

func newPool(template *pgxpool.Config, size int32) (*pgxpool.Pool, error) {
	config := template.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) (err error) {
		if template.AfterConnect != nil {
			err = template.AfterConnect(ctx, conn)
		}
		registerArrays(conn.TypeMap())
		return err
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, networkTimeout)
	conn.OnNotification = nil
	// This mode names no statement on the server, which a pooler may not support. See send.
	conn.DefaultQueryExecMode, conn.DescriptionCacheCapacity = pgx.QueryExecModeCacheDescribe, 64
	return pgxpool.NewWithConfig(context.Background(), config)
}

// String returns the database's URL without any password.
func (s *Store) String() string { return s.name }

// Close closes the store's own connections, and leaves [Config.Pool] open. Close
// the queues first.
func (s *Store) Close() error {
	s.announcer.stop()
	s.work.Close()
	s.leases.Close()
	return nil
}
