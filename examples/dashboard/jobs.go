package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// work submits and runs two kinds of job: some of one give up, and the other at times falls behind.
func work(ctx context.Context, store durable.Store) *durable.Queue {
	queue := command.Must(durable.New(store, durable.Options{Logger: slog.New(slog.DiscardHandler)}))
	submit := func(perSecond float64, s durable.Spec[int, string]) {
		kind := command.Must(durable.Register(queue, s))
		drive(ctx, perSecond, func(ctx context.Context, order int) (string, error) {
			return "", kind.Enqueue(ctx, s.Kind+"-"+strings.ToLower(rand.Text()[:10]), order)
		})
	}
	submit(1, durable.Spec[int, string]{Kind: "receipt", Run: sendReceipt, Policy: retrypolicy.New[string]().MaxAttempts(3)})
	submit(1, durable.Spec[int, string]{Kind: "invoice", Run: renderInvoice, Concurrency: 1})
	go func() {
		defer queue.Close()
		_ = queue.Run(ctx) // it returns only when ctx ends
	}()
	return queue
}

func sendReceipt(ctx context.Context, order int) (string, error) {
	if order%8 == 0 && during(0, 60) {
		return "", errors.New("smtp: 452 mailbox full")
	}
	return respond(ctx, 200*time.Millisecond)
}

func renderInvoice(ctx context.Context, _ int) (string, error) {
	if during(10, 60) {
		return respond(ctx, 2*time.Second)
	}
	return respond(ctx, 200*time.Millisecond)
}
