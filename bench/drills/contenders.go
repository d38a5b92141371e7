package main

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

type contender struct {
	name string
	wrap func(call) call
}

type (
	none   = struct{}
	policy = failsafe.Policy[none]
)

// ours has the defaults, but for the time limit and what change does.
func ours(change func(*config.Settings)) contender {
	return contender{"resilient", func(fn call) call {
		cmd := command.Must(command.New(command.NewRegistry(), command.Spec[none, none]{
			Name: "drill", Hedge: true,
			Run: func(ctx context.Context, _ none) (none, error) { return none{}, fn(ctx) },
			Settings: func(s *config.Settings) {
				s.Timeout.Limit = patience
				change(s)
			},
		}))
		return func(ctx context.Context) error {
			_, err := cmd.Execute(ctx, none{})
			return err
		}
	}}
}

var unprotected = contender{"unprotected", func(fn call) call {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return fn(ctx)
	}
}}

// withFailsafe puts the policies around a timeout.
func withFailsafe(name string, policies ...policy) contender {
	return contender{name, func(fn call) call {
		executor := failsafe.With(append(policies, fstimeout.New[none](patience))...)
		return func(ctx context.Context) error {
			return executor.WithContext(ctx).RunWithExecution(func(e failsafe.Execution[none]) error { return fn(e.Context()) })
		}
	}}
}

// failsafeLimiters start from a limit that suits the dependency, which ours is not told.
func failsafeLimiters(limit int) []contender {
	builder := func() adaptivelimiter.Builder[none] {
		return adaptivelimiter.NewBuilder[none]().WithLimits(1, 256, uint(limit))
	}
	return []contender{
		withFailsafe("failsafe-go, adaptive", builder().Build()),
		withFailsafe("failsafe-go, 100 ms windows", builder().WithRecentWindow(100*time.Millisecond, time.Second, 20).Build()),
	}
}

// failsafeBreaker has the thresholds that are our defaults and hystrix-go's.
func failsafeBreaker() policy {
	return circuitbreaker.NewBuilder[none]().WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(5 * time.Second).Build()
}

// withHystrix has a fixed limit. Its circuit counts its own rejections as
// failures, so it is kept shut unless the drill is about circuits.
func withHystrix(name string, limit int, circuit bool) contender {
	return contender{name, func(fn call) call {
		c := hystrix.CommandConfig{Timeout: int(patience.Milliseconds()), MaxConcurrentRequests: limit}
		if !circuit {
			c.ErrorPercentThreshold = 101
		}
		key := rand.Text()
		hystrix.ConfigureCommand(key, c)
		return func(ctx context.Context) error { return hystrix.DoC(ctx, key, fn, nil) }
	}}
}
