package calls

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	fsfallback "github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	fsretry "github.com/failsafe-go/failsafe-go/retrypolicy"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/timeout"
)

// These rows time every interface on inputs that nothing was tuned to.

func row(b *testing.B, name string, fn run) {
	b.Run(name, func(b *testing.B) { measure(b, fn, 1, same) })
}

func zero(context.Context) (int, error) { return 0, nil }

func BenchmarkWideAlone(b *testing.B) {
	layer := func(name string, ours func(context.Context) (int, error), peer failsafe.Policy[int]) {
		row(b, name+"/default", func(ctx context.Context, _ int) (int, error) { return ours(ctx) })
		if peer != nil {
			row(b, name+"/failsafe", failsafeAlone(ignoresContext, peer))
		}
	}
	breaker, peerBreaker := command.Must(circuit.New(circuit.DefaultSettings(), circuit.Options{})), gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
	layer("circuit", func(ctx context.Context) (int, error) { return circuit.Do(ctx, breaker, zero) }, circuitbreaker.NewWithDefaults[int]())
	row(b, "circuit/gobreaker", func(ctx context.Context, _ int) (int, error) {
		return peerBreaker.Execute(func() (int, error) { return zero(ctx) })
	})

	limited := command.Must(bulkhead.New(bulkhead.DefaultSettings()))
	layer("bulkhead", func(ctx context.Context) (int, error) { return bulkhead.Do(ctx, limited, zero) }, fsbulkhead.New[int](permits))

	timed := command.Must(timeout.New[int](timeout.DefaultSettings(), nil))
	layer("timeout", func(ctx context.Context) (int, error) { return timed.Do(ctx, zero) }, fstimeout.New[int](limit))

	limiter := command.Must(ratelimit.New(ratelimit.Settings{Enabled: true, Rate: 1e9, Burst: 1e9}))
	layer("ratelimit", func(ctx context.Context) (int, error) { return ratelimit.Do(ctx, limiter, zero) }, ratelimiter.NewBursty[int](1e9, time.Second))

	hedger := command.Must(hedge.New(hedge.Settings{Enabled: true, Delay: time.Second, Quantile: 1, Max: 1}))
	race := hedge.Race[int]{Run: func(context.Context, int) (int, error) { return 0, nil }}
	layer("hedge", func(ctx context.Context) (int, error) { return hedge.Do(ctx, hedger, race) }, hedgepolicy.NewWithDelay[int](time.Second))

	s := collapser.DefaultSettings()
	s.Enabled, s.Window = true, 0
	shared, flights := command.Must(collapser.New[int](s)), new(singleflight.Group)
	layer("collapser", func(ctx context.Context) (int, error) { return shared.Do(ctx, "key", zero) }, nil)
	row(b, "collapser/singleflight", func(ctx context.Context, _ int) (int, error) {
		select {
		case r := <-flights.DoChan("key", func() (any, error) { return zero(ctx) }):
			return r.Val.(int), r.Err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

func BenchmarkWideInterfaces(b *testing.B) {
	reg := command.NewRegistry()
	spareFor := func(context.Context, error) (int, error) { return spare, nil }
	row(b, "command.Do/default", func(ctx context.Context, _ int) (int, error) { return command.Do(ctx, reg, "db", zero, spareFor) })
	row(b, "command.Do/inline", func(ctx context.Context, _ int) (int, error) {
		return 0, reg.Do(ctx, "db", func(context.Context) error { return nil })
	})
	row(b, "command.Do/failsafe", withFailsafe(ignoresContext))

	for name, inline := range map[string]bool{"default": false, "inline": true} {
		cmd := ours(ignoresContext, inline)
		row(b, "async/"+name, func(ctx context.Context, n int) (int, error) {
			r := <-cmd.ExecuteAsync(ctx, n)
			return r.Value, r.Err
		})
	}
	executor := failsafe.With(failsafePolicies()...)
	row(b, "async/failsafe", func(ctx context.Context, n int) (int, error) {
		return executor.WithContext(ctx).GetAsync(func() (int, error) { return n, nil }).Get()
	})
}

func configured(spec command.Spec[int, int], settings func(*config.Settings)) run {
	spec.Name, spec.Settings = "bench", settings
	return command.Must(command.New(command.NewRegistry(), spec)).Execute
}

func BenchmarkWideFailure(b *testing.B) {
	fails := func(context.Context, int) (int, error) { return 0, errDown }
	spec := command.Spec[int, int]{Run: fails, Fallback: fallback.Value[int](0)}
	guards := func(first ...failsafe.Policy[int]) []failsafe.Policy[int] {
		return append(append([]failsafe.Policy[int]{fsfallback.NewWithResult(0)}, first...), fstimeout.New[int](limit), fsbulkhead.New[int](permits))
	}
	row(b, "fallback/default", configured(spec, func(s *config.Settings) { s.Circuit.Enabled = false }))
	row(b, "fallback/failsafe", failsafeAlone(fails, guards()...))
	row(b, "three-attempts/default", configured(spec, func(s *config.Settings) {
		s.Circuit.Enabled, s.Retry.Enabled, s.Retry.Delay, s.Retry.Budget = false, true, 0, 0
	}))
	row(b, "three-attempts/failsafe", failsafeAlone(fails, guards(fsretry.NewWithDefaults[int]())...))
}

// Each call yields once, so that all the callers are really under way together.
func BenchmarkWideCallers(b *testing.B) {
	yields := func(_ context.Context, n int) (int, error) {
		runtime.Gosched()
		return n, nil
	}
	// failsafe-go's queue has no bound, so ours gets room for all.
	queueing := configured(command.Spec[int, int]{Run: yields, Fallback: fallback.Value[int](spare)}, func(s *config.Settings) { s.Bulkhead.Queue = 10000 })
	for _, callers := range []int{1, 100, 10000} {
		for name, fn := range map[string]run{"default": queueing, "failsafe": withFailsafe(yields)} {
			b.Run(fmt.Sprint(callers, "/", name), func(b *testing.B) {
				var made, served atomic.Int64
				var all sync.WaitGroup
				for range callers {
					all.Go(func() {
						ctx, cancel := context.WithCancel(context.Background())
						defer cancel()
						for made.Add(1) <= int64(b.N) {
							if v, _ := fn(ctx, 1); v == 1 {
								served.Add(1)
							}
						}
					})
				}
				all.Wait()
				b.ReportMetric(100*float64(served.Load())/float64(b.N), "%served")
			})
		}
	}
}

func BenchmarkWideCommands(b *testing.B) {
	for _, n := range []int{10, 1000, 10000} {
		reg, names, peers := command.NewRegistry(), make([]string, n), make([]run, n)
		for i := range names {
			names[i], peers[i] = "dependency."+strconv.Itoa(i), withFailsafe(ignoresContext)
			_, _ = command.Do(b.Context(), reg, names[i], zero, nil)
		}
		b.Run(fmt.Sprint(n, "/default"), func(b *testing.B) {
			measure(b, func(ctx context.Context, i int) (int, error) { return command.Do(ctx, reg, names[i], zero, nil) }, n, func(int) int { return 0 })
		})
		b.Run(fmt.Sprint(n, "/failsafe"), func(b *testing.B) {
			measure(b, func(ctx context.Context, i int) (int, error) { return peers[i](ctx, i) }, n, same)
		})
		b.Run(fmt.Sprint(n, "-set-all/default"), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if err := reg.Set("*", map[string]string{"bulkhead.limit": strconv.Itoa(1 + i%2)}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkWideKeys(b *testing.B) {
	for _, n := range []int{100, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { cacheHits(b, n) })
	}
	key := func(_ context.Context, i int) string { return strconv.Itoa(i) }
	for name, collapsed := range map[string]bool{"all-misses": false, "all-misses-collapsed": true} {
		fn := configured(command.Spec[int, int]{Run: ignoresContext, CacheKey: key}, func(s *config.Settings) { s.Collapser.Enabled = collapsed })
		b.Run(name+"/default", func(b *testing.B) { measure(b, fn, 1_000_000, same) })
	}
}

// Twice as many partitions as may be kept, so every call drops one and makes one.
func BenchmarkWidePartitions(b *testing.B) {
	for _, kept := range []int{1000, 100_000} {
		fn := configured(command.Spec[int, int]{Run: ignoresContext, Partition: func(_ context.Context, i int) string { return strconv.Itoa(i) }},
			func(s *config.Settings) { s.Partitions.Max = kept })
		b.Run(fmt.Sprint(kept, "/default"), func(b *testing.B) { measure(b, fn, 2*kept, same) })
	}
}

// Each switch alone, to set beside the headline row in which it is off.
func BenchmarkWideSwitches(b *testing.B) {
	for name, change := range map[string]func(*config.Settings){
		"retry":     func(s *config.Settings) { s.Retry.Enabled = true },
		"adaptive":  func(s *config.Settings) { s.Bulkhead.Adaptive = true },
		"hedge":     func(s *config.Settings) { s.Hedge.Enabled, s.Hedge.Delay = true, time.Second },
		"ratelimit": func(s *config.Settings) { s.RateLimit = ratelimit.Settings{Enabled: true, Rate: 1e9, Burst: 1e9} },
		"none":      func(*config.Settings) {},
	} {
		row(b, name+"/default", configured(command.Spec[int, int]{Run: ignoresContext, Hedge: true}, change))
	}
	guards := failsafePolicies()[1:]
	row(b, "hedge/failsafe", failsafeAlone(ignoresContext, guards[0], guards[1], hedgepolicy.NewWithDelay[int](time.Second), guards[2]))
}
