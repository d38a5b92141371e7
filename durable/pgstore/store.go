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
	// closeTimeout is how long Close waits for the server before it cuts the connections.
	closeTimeout = time.Second
)

// Config says where the jobs are kept. Give either Pool or URL.
type Config struct {
	// Pool gives the address, credentials, hooks and tracer. The store opens up to
	// six connections of its own with them and takes none from Pool, so that an
	// application which has exhausted its pool does not lose its leases.
	Pool *pgxpool.Pool
	// URL is postgres://user:password@host:port/database, with any parameters that
	// pgx knows. What it leaves out is taken from the PG variables and ~/.pgpass.
	// Of several hosts, the store uses the one that takes writes.
	URL string
	// LeaseURL is another way to the same database, for the one connection that
	// renews leases. Give it if Pool or URL leads to a pooler such as PgBouncer
	// whose connections the application can use up, since running jobs are interrupted
	// when a renewal has to wait. It may lead to the server itself, or to another of
	// the pooler's pools.
	LeaseURL string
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
	work, leases    *pool
	leasesArePooled bool // they share a pooler's connections with the application
	announcer       *announcer
	cut             context.CancelFunc // closes every socket
}

var (
	_ durable.KeyWatcher = (*Store)(nil)
	_ durable.Confirmer  = (*Store)(nil)
	_ durable.KeyDeleter = (*Store)(nil)
)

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
	leaseConfig := config
	if c.LeaseURL != "" {
		if leaseConfig, _, err = parseURL(c.LeaseURL); err != nil {
			return nil, fmt.Errorf("pgstore: LeaseURL: %w", err)
		}
	}
	lifetime, cut := context.WithCancel(context.Background())
	s := &Store{name: name, schema: schema, sql: newStatements(schema), cut: cut}
	s.work, s.leases = newPool(lifetime, config, workConnections), newPool(lifetime, leaseConfig, 1)
	s.announcer = startAnnouncer(s)
	if err := s.work.use(ctx, func(conn *pgx.Conn) error { return s.prepare(ctx, conn, c) }); err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, conn *pgx.Conn, c Config) error {
	direct, err := isDirect(ctx, conn)
	if err != nil {
		return err
	}
	s.leasesArePooled = !direct && c.LeaseURL == ""
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := s.schema.prepare(ctx, tx, c.ManualSchema); err != nil || c.LeaseURL == "" {
			return err
		}
		return s.checkSameDatabase(ctx, tx)
	})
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

// String returns the database's URL without any password.
func (s *Store) String() string { return s.name }

// Close closes the store's own connections, and leaves [Config.Pool] open. It takes
// about a second at most, whatever the server does. Close the queues first.
func (s *Store) Close() error {
	defer s.cut()
	defer time.AfterFunc(closeTimeout, s.cut).Stop()
	s.announcer.stop()
	s.work.close()
	s.leases.close()
	return nil
}
