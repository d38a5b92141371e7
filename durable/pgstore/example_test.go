package pgstore_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
)

func ExampleOpen() {
	work := func(ctx context.Context, pool *pgxpool.Pool) error {
		store, err := pgstore.Open(ctx, pgstore.Config{Pool: pool})
		if err != nil {
			return err
		}
		defer store.Close()
		queue, err := durable.New(store, durable.Options{})
		if err != nil {
			return err
		}
		defer queue.Close()
		// Register the kinds of job here.
		return queue.Run(ctx)
	}

	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	log.Print(work(context.Background(), pool))
}

func ExampleStore_SQLTx() {
	var (
		db      *sql.DB
		store   *pgstore.Store
		welcome *durable.Kind[string, struct{}]
	)
	signUp := func(ctx context.Context, email string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
		if _, err := tx.ExecContext(ctx, "INSERT INTO users (email) VALUES ($1)", email); err != nil {
			return err
		}
		if err := welcome.EnqueueTx(ctx, store.SQLTx(tx), "welcome-"+email, email); err != nil {
			return err
		}
		return tx.Commit()
	}
	log.Print(signUp(context.Background(), "user@example.com"))
}
