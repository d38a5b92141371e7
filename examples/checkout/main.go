// Checkout is a small shop that runs as any number of replicas on one PostgreSQL
// and one Redis. An order and the job that charges it are stored in one
// transaction. The replicas share a cache of prices, the payment provider's rate
// limit, and their settings.
//
//	export DATABASE_URL=postgres://localhost/shop REDIS_URL=redis://localhost
//	go run ./examples/checkout -listen 127.0.0.1:8081 &
//	go run ./examples/checkout -listen 127.0.0.1:8082 &
//	curl -X PUT localhost:8081/prices/tea -d cents=450
//	curl -X PUT localhost:8082/orders/1 -d product=tea
//	curl localhost:8081/orders/1
//	resilient jobs list --store "$DATABASE_URL"
//	resilient set payments ratelimit.rate=1 --redis "$REDIS_URL"
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/integration/resilientredis"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	r := replica{databaseURL: os.Getenv("DATABASE_URL"), redisURL: os.Getenv("REDIS_URL"), charge: pretendToCharge}
	if r.databaseURL == "" || r.redisURL == "" {
		log.Fatal("set DATABASE_URL and REDIS_URL")
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = r.run(ctx, listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// pretendToCharge stands for a payment provider. A real one is given the order's
// id as its idempotency key, since a job's attempt may be repeated after a crash.
func pretendToCharge(_ context.Context, o order) error {
	log.Printf("charged %d cents for order %q", o.Cents, o.ID)
	return nil
}

// replica is one process of the shop.
type replica struct {
	databaseURL, redisURL string
	charge                func(context.Context, order) error
}

// run serves requests and works on jobs until ctx ends.
func (r replica) run(ctx context.Context, listener net.Listener) error {
	pool, err := pgxpool.New(ctx, r.databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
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

	fleet, err := resilientredis.New(resilientredis.Config{URL: r.redisURL})
	if err != nil {
		return err
	}
	defer fleet.Close()
	reg := command.NewRegistry(command.WithRateLimitStore(fleet.RateLimitStore()))

	s := &shop{pool: pool, store: store}
	err = errors.Join(createTables(ctx, pool), s.addCommands(reg, fleet), s.addPayments(reg, queue, r.charge))
	if err != nil {
		return err
	}
	if err := fleet.WatchSettings(ctx, reg); err != nil {
		return err
	}

	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return queue.Run(ctx) })
	group.Go(func() error { return server.Serve(listener) })
	<-ctx.Done()
	if err := server.Shutdown(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
