package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/fallback"
)

type spec = command.Spec[int, string]

// simulate makes the commands of a small shop, each with a trouble of its own, and calls them.
func simulate(ctx context.Context, reg *command.Registry, extra int) {
	add := func(perSecond float64, s spec) { drive(ctx, perSecond, command.Must(command.New(reg, s)).Execute) }

	add(25, spec{Name: "payments.charge", Group: "payments", Run: pay, AtMostOnce: true})
	add(4, spec{Name: "payments.refund", Group: "payments", Run: pay, Settings: func(s *config.Settings) { s.Retry.Enabled = true }})
	add(180, spec{Name: "users.get", Run: steady(12 * time.Millisecond), CacheKey: byID, Settings: func(s *config.Settings) {
		s.Timeout.Limit, s.Cache.TTL = 200*time.Millisecond, 5*time.Second
	}})
	add(90, spec{Name: "sessions.load", Run: steady(4 * time.Millisecond), CacheKey: byID, CacheStore: flakyStore{}})
	add(80, spec{Name: "search.query", Run: search, Hedge: true, Settings: func(s *config.Settings) { s.Hedge.Enabled = true }})
	add(120, spec{Name: "inventory.check", Run: inventory(), Settings: func(s *config.Settings) { s.Timeout.Limit = time.Second }})
	add(60, spec{Name: "recommendations.list", Run: recommendations(), Fallback: fallback.Value[int]("bestsellers"), Settings: func(s *config.Settings) {
		s.Circuit.Mode = circuit.Throttle
	}})
	add(48, spec{Name: "webhooks.send", Run: sendWebhook, Partition: func(_ context.Context, id int) string { return host(id) }})
	add(18, spec{Name: "geocode.lookup", Run: steady(70 * time.Millisecond), Settings: func(s *config.Settings) {
		s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst, s.RateLimit.MaxWait = true, 20, 5, 0
	}})
	add(12, spec{Name: "email.send", Run: steady(90 * time.Millisecond), Settings: func(s *config.Settings) {
		s.Retry.Enabled, s.Chaos.Enabled, s.Chaos.ErrorRate = true, true, 0.03
	}})
	drive(ctx, 300, command.Must(command.NewBatch(reg, command.Spec[[]int, map[int]collapser.Result[string]]{Name: "prices.get", Run: prices})).Get)
	command.Must(command.New(reg, spec{Name: "reports.export", Run: steady(2 * time.Second)}))
	for i := range extra {
		add(1, spec{Name: fmt.Sprintf("service%04d.get", i), Run: steady(20 * time.Millisecond)})
	}
}

func byID(_ context.Context, id int) string { return strconv.Itoa(id) }

func steady(typical time.Duration) func(context.Context, int) (string, error) {
	return func(ctx context.Context, _ int) (string, error) { return respond(ctx, typical) }
}

// pay goes down altogether.
func pay(ctx context.Context, _ int) (string, error) {
	if during(15, 55) {
		return "", errors.New("dial tcp payments.example:443: connection refused")
	}
	return respond(ctx, 140*time.Millisecond)
}

// search has a slow tail.
func search(ctx context.Context, _ int) (string, error) {
	if chance(0.03) {
		return respond(ctx, 400*time.Millisecond)
	}
	return respond(ctx, 15*time.Millisecond)
}

// inventory has eight workers, which at times are too slow for the load.
func inventory() func(context.Context, int) (string, error) {
	workers := make(chan struct{}, 8)
	return func(ctx context.Context, _ int) (string, error) {
		select {
		case workers <- struct{}{}:
			defer func() { <-workers }()
		case <-ctx.Done():
			return "", ctx.Err()
		}
		if during(75, 105) {
			return respond(ctx, 110*time.Millisecond)
		}
		return respond(ctx, 25*time.Millisecond)
	}
}

// recommendations at times has room for only part of its calls.
func recommendations() func(context.Context, int) (string, error) {
	capacity := rate.NewLimiter(15, 5)
	return func(ctx context.Context, _ int) (string, error) {
		throttled := during(35, 70) && !capacity.Allow()
		if throttled {
			return "", errors.New("429 Too Many Requests")
		}
		return respond(ctx, 45*time.Millisecond)
	}
}

func host(id int) string { return fmt.Sprintf("hooks%d.example", id%8) }

// sendWebhook calls eight hosts, one of which is often down.
func sendWebhook(ctx context.Context, id int) (string, error) {
	if id%8 == 3 && during(5, 85) {
		return "", fmt.Errorf("POST https://%s/orders: 502 Bad Gateway", host(id))
	}
	return respond(ctx, 80*time.Millisecond)
}

func prices(ctx context.Context, ids []int) (map[int]collapser.Result[string], error) {
	price, err := respond(ctx, 8*time.Millisecond)
	results := make(map[int]collapser.Result[string], len(ids))
	for _, id := range ids {
		results[id] = collapser.Result[string]{Value: price}
	}
	return results, err
}

// simulateCart makes a command whose dependency at times hangs for the odd replica
// alone, which also has an override that somebody has forgotten.
func simulateCart(ctx context.Context, reg *command.Registry, odd bool) {
	drive(ctx, 40, command.Must(command.New(reg, spec{Name: "cart.load", Run: func(ctx context.Context, _ int) (string, error) {
		if odd && during(10, 100) {
			return respond(ctx, time.Hour)
		}
		return respond(ctx, 6*time.Millisecond)
	}})).Execute)
	if odd {
		command.Must(reg.Change(config.Change{Scope: config.Scope{Name: "users.get"}, Set: map[string]string{"timeout.limit": "2s"}}))
	}
}
