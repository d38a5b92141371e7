package resilientredis_test

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientredis"
)

func Example() {
	type Product struct{ Name string }
	fetchProduct := func(_ context.Context, id string) (Product, error) { return Product{Name: id}, nil }
	ctx := context.Background()

	fleet, err := resilientredis.New(resilientredis.Config{URL: os.Getenv("REDIS_URL"), Prefix: "checkout:"})
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()
	if err := fleet.Check(ctx); err != nil {
		log.Print(err) // the service works without Redis
	}

	reg := command.NewRegistry(command.WithRateLimitStore(fleet.RateLimitStore()))
	if err := fleet.WatchSettings(ctx, reg); err != nil {
		log.Print(err)
	}

	products := command.Must(command.New(reg, command.Spec[string, Product]{
		Name:       "products.get",
		Run:        fetchProduct,
		CacheKey:   func(_ context.Context, id string) string { return id },
		CacheStore: command.Must(resilientredis.NewCacheStore(fleet, "products", resilientredis.CacheOptions[Product]{LocalEntries: 1000})),
		Settings:   func(s *config.Settings) { s.RateLimit.Enabled, s.RateLimit.Rate = true, 500 },
	}))
	log.Print(products.Execute(ctx, "42"))
}

// This wraps a service's own calls to Redis in a command.
func Example_command() {
	reg := command.NewRegistry()

	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR"), ContextTimeoutEnabled: true, MaxRetries: -1})
	session := command.Must(command.New(reg, command.Spec[string, string]{
		Name: "sessions.get", Group: "redis",
		Run: func(ctx context.Context, id string) (string, error) { return client.Get(ctx, "session:"+id).Result() },
		Classify: func(err error) command.Class {
			if errors.Is(err, redis.Nil) {
				return command.Answer
			}
			return command.Failure
		},
		Settings: func(s *config.Settings) { s.Timeout.Limit, s.Retry.Enabled = 100*time.Millisecond, true },
	}))
	log.Print(session.Execute(context.Background(), "42"))
}
