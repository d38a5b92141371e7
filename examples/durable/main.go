// Durable charges an order at a bank that is down for the first four attempts.
// Kill it at any point, with kill -9 if you like, and start it again: it goes on
// from the stored attempt. Once the order is paid, it prints the stored receipt.
//
//	go run ./examples/durable -order order-17
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/retrypolicy"
)

type order struct {
	Customer string
	Cents    int
}

func main() {
	path := flag.String("store", filepath.Join(os.TempDir(), "resilient-example-jobs.db"), "the file that holds the jobs")
	id := flag.String("order", "order-17", "the order's id")
	wait := flag.Duration("wait", 2*time.Second, "the wait between attempts")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := pay(ctx, os.Stdout, *path, *id, *wait)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func pay(ctx context.Context, out io.Writer, path, id string, wait time.Duration) error {
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	queue, err := durable.New(store, durable.Options{})
	if err != nil {
		return err
	}
	defer queue.Close()

	charge, err := durable.Register(queue, durable.Spec[order, string]{
		Kind:   "charge",
		Run:    chargeAtBank, // func(context.Context, order) (string, error)
		Policy: retrypolicy.New[string]().MaxAttempts(10).Every(wait),
	})
	if err != nil {
		return err
	}
	queue.Subscribe(func(e durable.Event) {
		fmt.Fprintf(out, "attempt %d: %v\n", e.Attempt, e.Err)
	}, durable.AttemptFailed)

	result, err := charge.Do(ctx, id, order{Customer: "c-4", Cents: 1250})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s, at attempt %d\n", result.Value, result.Attempt)
	return nil
}

func chargeAtBank(ctx context.Context, o order) (string, error) {
	info, _ := durable.Current(ctx)
	if info.Attempt < 5 {
		return "", errors.New("the bank is down")
	}
	// A real bank gets info.Key as the idempotency key, so that it charges once.
	return fmt.Sprintf("paid %d cents for %s", o.Cents, info.Key), nil
}
