package redis

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

func connect(tb testing.TB, url string) *resilientredis.Fleet {
	fleet := command.Must(resilientredis.New(resilientredis.Config{URL: url}))
	tb.Cleanup(func() { fleet.Close() })
	require.NoError(tb, fleet.Check(context.Background()))
	return fleet
}

// limited returns a command with the default settings and a limit for the fleet.
func limited(fleet *resilientredis.Fleet, rate float64, burst int, run func()) *command.Command[int, int] {
	reg := command.NewRegistry(command.WithRateLimitStore(fleet.RateLimitStore()))
	return command.Must(command.New(reg, command.Spec[int, int]{
		Name:     "send",
		Run:      func(context.Context, int) (int, error) { run(); return 0, nil },
		Settings: func(s *config.Settings) { s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst = true, rate, burst },
	}))
}

// BenchmarkDecision has 16 callers on each CPU ask as fast as they can. Ours is a
// whole call through a command, and redis_rate's is the decision alone.
func BenchmarkDecision(b *testing.B) {
	ctx := context.Background()
	for _, rate := range []int{10_000_000, 10_000} { // all are admitted, and most are refused
		burst := rate / 10
		measure := func(b *testing.B, allow func() bool) {
			var admitted atomic.Int64
			b.SetParallelism(16)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if allow() {
						admitted.Add(1)
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
			b.ReportMetric(float64(admitted.Load())/b.Elapsed().Seconds(), "admitted/s")
		}
		b.Run(strconv.Itoa(rate)+"/resilient", func(b *testing.B) {
			cmd := limited(connect(b, redistest.Start(b).URL), float64(rate), burst, func() {})
			measure(b, func() bool { return cmd.ExecuteResult(ctx, 0).Err == nil })
			b.ReportMetric(float64(cmd.Stats().Count(events.FleetLimitLost)), "fallbacks")
		})
		b.Run(strconv.Itoa(rate)+"/redis_rate", func(b *testing.B) {
			limiter := redis_rate.NewLimiter(connect(b, redistest.Start(b).URL).Client())
			limit := redis_rate.Limit{Rate: rate, Burst: burst, Period: time.Second}
			measure(b, func() bool { return command.Must(limiter.Allow(ctx, "send", limit)).Allowed > 0 })
		})
	}
}

// BenchmarkCache is a call that hits, or for "hung" one that gets no answer from Redis.
func BenchmarkCache(b *testing.B) {
	type user struct{ Name, Email string }
	for _, tier := range []string{"memory", "local", "redis", "hung"} {
		b.Run(tier, func(b *testing.B) {
			server := redistest.Start(b)
			var store cache.Store[user]
			if tier != "memory" {
				o := resilientredis.CacheOptions[user]{LocalEntries: map[string]int{"local": 100}[tier]}
				store = command.Must(resilientredis.NewCacheStore(connect(b, server.URL), "users", o))
			}
			cmd := command.Must(command.New(command.NewRegistry(), command.Spec[string, user]{
				Name: "user", CacheStore: store, CacheKey: func(_ context.Context, id string) string { return id },
				Run: func(context.Context, string) (user, error) { return user{"Name", "name@example.com"}, nil },
			}))
			if tier == "hung" {
				server.Hang(time.Minute)
			}
			for range 5 {
				time.Sleep(100 * time.Millisecond)
				command.Must(cmd.Execute(b.Context(), "42"))
			}
			for b.Loop() {
				command.Must(cmd.Execute(context.Background(), "42"))
			}
		})
	}
}
