package calls

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/cachepolicy"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	fsfallback "github.com/failsafe-go/failsafe-go/fallback"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/fallback"
)

// Every stack has a fallback, a circuit with a 10 s rolling window, a 5 s time
// limit and 256 permits, in that order from the outside in.
const (
	limit   = 5 * time.Second
	permits = 256
	spare   = -1 // what a fallback answers
)

type run = func(context.Context, int) (int, error)

var errDown = errors.New("down")

func ignoresContext(_ context.Context, n int) (int, error) { return n, nil }

// ready stands for a reply that has arrived.
var ready = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func waitsOnDone(ctx context.Context, n int) (int, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-ready:
		return n, nil
	}
}

type traceKey struct{}

func derivesContext(ctx context.Context, n int) (int, error) {
	child, cancel := context.WithCancel(context.WithValue(ctx, traceKey{}, true))
	defer cancel()
	return waitsOnDone(child, n)
}

func ours(fn run, inline bool) *command.Command[int, int] {
	return command.Must(command.New(command.NewRegistry(), command.Spec[int, int]{
		Name: "bench", Run: fn, Fallback: fallback.Value[int](spare),
		Settings: func(s *config.Settings) { s.Timeout.Inline, s.Circuit.OpenFor = inline, time.Hour },
	}))
}

func failsafePolicies(between ...failsafe.Policy[int]) []failsafe.Policy[int] {
	return append(append([]failsafe.Policy[int]{fsfallback.NewWithResult(spare)}, between...),
		circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(time.Hour).Build(),
		fstimeout.New[int](limit),
		fsbulkhead.NewBuilder[int](permits).WithMaxWaitTime(time.Second).Build())
}

func withFailsafe(fn run, between ...failsafe.Policy[int]) run {
	return failsafeAlone(fn, failsafePolicies(between...)...)
}

func failsafeAlone(fn run, policies ...failsafe.Policy[int]) run {
	executor := failsafe.With(policies...)
	return func(ctx context.Context, n int) (int, error) {
		return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[int]) (int, error) {
			return fn(e.Context(), n)
		})
	}
}

func withHystrix(b *testing.B, fn run) run {
	name := b.Name()
	// It gives a permit back only after it has answered, so on two CPUs a quick
	// caller would run out of 256.
	hystrix.ConfigureCommand(name, hystrix.CommandConfig{
		Timeout: int(limit.Milliseconds()), MaxConcurrentRequests: 100 * permits, SleepWindow: int(time.Hour.Milliseconds()),
	})
	return func(ctx context.Context, n int) (v int, err error) {
		err = hystrix.DoC(ctx, name,
			func(ctx context.Context) (err error) { v, err = fn(ctx, n); return err },
			func(context.Context, error) error { v = spare; return nil })
		return v, err
	}
}

// plain is what one would write by hand from the same libraries that we use.
func plain(fn run) run {
	sem := semaphore.NewWeighted(permits)
	breaker := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{
		Interval: 10 * time.Second, BucketPeriod: time.Second, Timeout: time.Hour,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.Requests >= 20 && 2*c.TotalFailures >= c.Requests },
	})
	return func(ctx context.Context, n int) (int, error) {
		v, err := breaker.Execute(func() (int, error) {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			if err := sem.Acquire(ctx, 1); err != nil {
				return 0, err
			}
			defer sem.Release(1)
			return fn(ctx, n)
		})
		if err != nil {
			return spare, nil
		}
		return v, nil
	}
}

// underDeadline is the limit for any stack that stops fn at a time limit: one
// fresh context, and no circuit, permit or statistics.
func underDeadline(fn run) run {
	return func(ctx context.Context, n int) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return fn(ctx, n)
	}
}

// onGoroutine is the limit for any stack that can leave fn behind.
func onGoroutine(fn run) run {
	type result struct {
		value int
		err   error
	}
	return func(ctx context.Context, n int) (int, error) {
		child, cancel := context.WithCancel(ctx)
		defer cancel()
		done := make(chan result, 1)
		go func() {
			value, err := fn(child, n)
			done <- result{value, err}
		}()
		select {
		case r := <-done:
			return r.value, r.err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// measure calls fn from one goroutine for each CPU, each under a cancellable
// context of its own, as a request has. The inputs go round from 0 to keys-1,
// and each answer is checked.
func measure(b *testing.B, fn run, keys int, want func(int) int) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for n := 0; pb.Next(); n++ {
			if n == keys {
				n = 0
			}
			if v, err := fn(ctx, n); err != nil || v != want(n) {
				b.Errorf("got %v, %v for %d", v, err, n)
				return
			}
		}
	})
}

func same(n int) int { return n }

func healthy(b *testing.B, fn run) {
	b.Run("default", func(b *testing.B) { measure(b, ours(fn, false).Execute, 1, same) })
	b.Run("inline", func(b *testing.B) { measure(b, ours(fn, true).Execute, 1, same) })
	b.Run("failsafe", func(b *testing.B) { measure(b, withFailsafe(fn), 1, same) })
	b.Run("hystrix", func(b *testing.B) { measure(b, withHystrix(b, fn), 1, same) })
	b.Run("plain", func(b *testing.B) { measure(b, plain(fn), 1, same) })
	b.Run("limit", func(b *testing.B) { measure(b, underDeadline(fn), 1, same) })
	b.Run("limit-go", func(b *testing.B) { measure(b, onGoroutine(fn), 1, same) })
}

func BenchmarkIgnoresContext(b *testing.B) { healthy(b, ignoresContext) }
func BenchmarkWaitsOnDone(b *testing.B)    { healthy(b, waitsOnDone) }
func BenchmarkDerivesContext(b *testing.B) { healthy(b, derivesContext) }

func BenchmarkOpenCircuit(b *testing.B) {
	open := func(b *testing.B, wrap func(run) run) {
		runs := 0
		fn := wrap(func(context.Context, int) (int, error) { runs++; return 0, errDown })
		for range 100 {
			_, _ = fn(b.Context(), 0)
		}
		before := runs
		measure(b, fn, 1, func(int) int { return spare })
		if runs != before {
			b.Fatal("the circuit was not open")
		}
	}
	b.Run("default", func(b *testing.B) { open(b, func(fn run) run { return ours(fn, false).Execute }) })
	b.Run("failsafe", func(b *testing.B) { open(b, func(fn run) run { return withFailsafe(fn) }) })
	b.Run("plain", func(b *testing.B) { open(b, plain) })
}

// expiring is the cache that failsafe-go leaves to its user: the LRU that we
// use, with the same expiry.
type expiring struct{ entries *lru.Cache[string, stored] }

type stored struct {
	value int
	at    time.Time
}

func (c expiring) Get(key string) (int, bool) {
	e, ok := c.entries.Get(key)
	return e.value, ok && time.Since(e.at) < time.Minute
}

func (c expiring) Set(key string, v int) { c.entries.Add(key, stored{v, time.Now()}) }

func cacheHits(b *testing.B, n int) {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "user:" + strconv.Itoa(i)
	}
	warm := func(b *testing.B, fn run) {
		for i := range keys {
			_, _ = fn(b.Context(), i)
		}
		measure(b, fn, n, same)
	}
	size := max(n, 10000)
	b.Run("default", func(b *testing.B) {
		warm(b, command.Must(command.New(command.NewRegistry(), command.Spec[int, int]{
			Name: "bench", Run: ignoresContext, Fallback: fallback.Value[int](spare),
			CacheKey: func(_ context.Context, i int) string { return keys[i] },
			Settings: func(s *config.Settings) { s.Cache.MaxEntries = size },
		})).Execute)
	})
	b.Run("failsafe", func(b *testing.B) {
		fn := withFailsafe(ignoresContext, cachepolicy.New[int](expiring{command.Must(lru.New[string, stored](size))}))
		warm(b, func(ctx context.Context, i int) (int, error) {
			return fn(cachepolicy.ContextWithCacheKey(ctx, keys[i]), i)
		})
	})
}

func BenchmarkCacheHit(b *testing.B) { cacheHits(b, 1000) }
