package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/cachepolicy"

	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

const crowd = 10000

// A stampede is a crowd of callers released together.
type stampede struct {
	name string
	wrap func(call) func(ctx context.Context, caller int) error
}

func keyless(name string, c contender) stampede {
	return stampede{name + c.name, func(fn call) func(context.Context, int) error {
		protected := c.wrap(fn)
		return func(ctx context.Context, _ int) error { return protected(ctx) }
	}}
}

type oneEntry struct{ filled atomic.Bool }

func (e *oneEntry) Get(string) (none, bool) { return none{}, e.filled.Load() }
func (e *oneEntry) Set(string, none)        { e.filled.Store(true) }

func stampedes() []stampede {
	type results = map[int]collapser.Result[string]
	return []stampede{
		{"one key: resilient", func(fn call) func(context.Context, int) error {
			cmd := command.Must(command.New(command.NewRegistry(), command.Spec[none, none]{
				Name:     "drill",
				Run:      func(ctx context.Context, _ none) (none, error) { return none{}, fn(ctx) },
				CacheKey: func(context.Context, none) string { return "key" },
				Settings: func(s *config.Settings) { s.Collapser.Enabled = true },
			}))
			return func(ctx context.Context, _ int) error { return cmd.ExecuteResult(ctx, none{}).Err }
		}},
		keyless("one key: ", withFailsafe("failsafe-go, cached", cachepolicy.NewBuilder[none](new(oneEntry)).WithKey("key").Build())),
		{"distinct keys: resilient", func(fn call) func(context.Context, int) error {
			batch := command.Must(command.NewBatch(command.NewRegistry(), command.Spec[[]int, results]{
				Name: "drill",
				Run: func(ctx context.Context, keys []int) (results, error) {
					found := make(results, len(keys))
					for _, key := range keys {
						found[key] = collapser.Result[string]{Value: strconv.Itoa(key)}
					}
					return found, fn(ctx)
				},
			}))
			return func(ctx context.Context, caller int) error {
				_, err := batch.Get(ctx, caller)
				return err
			}
		}},
		keyless("either: ", bare),
		keyless("either: ", withHystrix(crowd, false)),
	}
}

func (s stampede) release() (*run, error) {
	dep, err := newDependency(func(time.Duration) behaviour { return behaviour{work: 50 * ms} })
	if err != nil {
		return nil, err
	}
	defer dep.stop()
	r, protected := &run{name: s.name, samples: make([]sample, crowd)}, s.wrap(dep.call)
	gate := make(chan struct{})
	var callers sync.WaitGroup
	var began time.Time
	for i := range r.samples {
		callers.Go(func() {
			<-gate
			err := protected(context.Background(), i)
			r.samples[i] = sample{took: time.Since(began), ok: err == nil}
		})
	}
	began = time.Now()
	close(gate)
	callers.Wait()
	r.span, r.received = time.Since(began), dep.received.Load()
	return r, nil
}
