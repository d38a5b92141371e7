package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/integration/resilientpg"
	"github.com/resilient/resilient/integration/resilientredis"
)

type price struct {
	Product string `json:"product"`
	Cents   int    `json:"cents"`
}

type order struct {
	ID      string `json:"id"`
	Product string `json:"product"`
	Cents   int    `json:"cents"`
	Paid    bool   `json:"paid"`
}

var errOrderTaken = errors.New("that id belongs to an order of another product")

type shop struct {
	pool  *pgxpool.Pool
	store *pgstore.Store

	getPrice   *command.Command[string, price]
	setPrice   *command.Command[price, price]
	getOrder   *command.Command[string, order]
	placeOrder *command.Command[order, order]
	payment    *durable.Kind[order, struct{}]
}

// createTables takes a lock, since replicas start at the same time.
func createTables(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('checkout'));
		CREATE TABLE IF NOT EXISTS prices (product text PRIMARY KEY, cents integer NOT NULL CHECK (cents > 0));
		CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, product text NOT NULL, cents integer NOT NULL, paid boolean NOT NULL DEFAULT false)`)
	return err
}

func (s *shop) addCommands(reg *command.Registry, fleet *resilientredis.Fleet) error {
	prices, err := resilientredis.NewCacheStore(fleet, "prices", resilientredis.CacheOptions[price]{})
	if err != nil {
		return err
	}
	s.getPrice = command.Must(command.New(reg, command.Spec[string, price]{
		Name:     "get-price",
		Group:    "db",
		Classify: classify,
		Run: func(ctx context.Context, product string) (price, error) {
			p := price{Product: product}
			err := s.pool.QueryRow(ctx, "SELECT cents FROM prices WHERE product = $1", product).Scan(&p.Cents)
			return p, err
		},
		CacheKey:   func(_ context.Context, product string) string { return product },
		CacheStore: prices,
	}))
	s.setPrice = command.Must(command.New(reg, command.Spec[price, price]{
		Name: "set-price", Group: "db", Classify: classify, AtMostOnce: true,
		Run: func(ctx context.Context, p price) (price, error) {
			_, err := s.pool.Exec(ctx, "INSERT INTO prices VALUES ($1, $2) ON CONFLICT (product) DO UPDATE SET cents = $2", p.Product, p.Cents)
			return p, err
		},
	}))
	s.getOrder = command.Must(command.New(reg, command.Spec[string, order]{
		Name: "get-order", Group: "db", Classify: classify,
		Run: func(ctx context.Context, id string) (order, error) {
			o := order{ID: id}
			err := s.pool.QueryRow(ctx, "SELECT product, cents, paid FROM orders WHERE id = $1", id).Scan(&o.Product, &o.Cents, &o.Paid)
			return o, err
		},
	}))
	s.placeOrder = command.Must(command.New(reg, command.Spec[order, order]{
		Name: "place-order", Group: "db", Classify: classify, Run: s.storeOrder,
		Settings: func(c *config.Settings) { c.Retry.Enabled = true },
	}))
	return nil
}

// classify tells the answers of a healthy database from its failures.
func classify(err error) command.Class {
	if errors.Is(err, errOrderTaken) {
		return command.Answer
	}
	return resilientpg.Classify(err)
}

// storeOrder stores an order together with the job that charges it. It is safe to
// repeat: an order that exists keeps its price, and gets no second job.
func (s *shop) storeOrder(ctx context.Context, o order) (order, error) {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", o.ID, o.Product, o.Cents)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 1 {
			return s.payment.EnqueueTx(ctx, s.store.Tx(tx), "pay-"+o.ID, o)
		}
		err = tx.QueryRow(ctx, "SELECT cents, paid FROM orders WHERE id = $1 AND product = $2", o.ID, o.Product).Scan(&o.Cents, &o.Paid)
		if errors.Is(err, pgx.ErrNoRows) {
			return errOrderTaken
		}
		return err
	})
	return o, err
}

// addPayments registers the job. One that the rate limit refuses is put off, and spends no attempt.
func (s *shop) addPayments(reg *command.Registry, queue *durable.Queue, charge func(context.Context, order) error) (err error) {
	provider := command.Must(command.New(reg, command.Spec[order, struct{}]{
		Name: "payments",
		Run:  func(ctx context.Context, o order) (struct{}, error) { return struct{}{}, charge(ctx, o) },
		Settings: func(c *config.Settings) {
			c.Timeout.Limit = 10 * time.Second
			c.RateLimit.Enabled, c.RateLimit.Rate, c.RateLimit.Burst = true, 25, 5 // for all replicas together
		},
	}))
	s.payment, err = durable.Register(queue, durable.Spec[order, struct{}]{
		Kind: "payment",
		Run:  provider.Execute,
		Then: []durable.Step[order, struct{}]{{Name: "mark-paid", Run: s.markPaid}},
	})
	return err
}

// markPaid is a step of its own, so that a failure here does not charge again.
func (s *shop) markPaid(ctx context.Context, o order, _ struct{}) (struct{}, error) {
	_, err := s.pool.Exec(ctx, "UPDATE orders SET paid = true WHERE id = $1", o.ID)
	return struct{}{}, err
}
