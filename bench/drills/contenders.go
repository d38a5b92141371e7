package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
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

// ours has the defaults, but for what change does.
func ours(change func(*config.Settings)) contender {
	return contender{"resilient", func(fn call) call {
		cmd := command.Must(command.New(command.NewRegistry(), command.Spec[none, none]{
			Name: "drill", Hedge: true,
			Run:      func(ctx context.Context, _ none) (none, error) { return none{}, fn(ctx) },
			Settings: change,
		}))
		return func(ctx context.Context) error {
			_, err := cmd.Execute(ctx, none{})
			return err
		}
	}}
}

var bare = contender{"bare", func(fn call) call {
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

// The limits of failsafe-go's adaptive limiter, by default.
const adaptiveMin, adaptiveInitial, adaptiveMax = 1, 20, 200

// field returns the contenders of an incident. We have our defaults. The peers
// that need a limit get one that suits this load, and the adaptive limiter has its
// defaults, with its ceiling raised to that limit if need be.
func field(limit uint) []contender {
	adaptive := "failsafe-go, adaptive, defaults"
	if limit > adaptiveMax {
		adaptive = fmt.Sprint("failsafe-go, adaptive, up to ", limit)
	}
	return []contender{
		ours(func(*config.Settings) {}), bare,
		withFailsafe(fmt.Sprint("failsafe-go, limit ", limit), failsafeBreaker(), fsbulkhead.New[none](limit)),
		withFailsafe(adaptive, failsafeBreaker(),
			adaptivelimiter.NewBuilder[none]().WithLimits(adaptiveMin, max(limit, adaptiveMax), adaptiveInitial).Build()),
		withHystrix(int(limit), true),
	}
}

// failsafeBreaker has hystrix-go's default thresholds. It does not count the
// rejections of a limiter behind it.
func failsafeBreaker() policy {
	return circuitbreaker.NewBuilder[none]().WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(5 * time.Second).
		HandleIf(func(_ none, err error) bool {
			return err != nil && !errors.Is(err, fsbulkhead.ErrFull) && !errors.Is(err, adaptivelimiter.ErrExceeded)
		}).Build()
}

// withHystrix has a fixed limit. Its circuit, if it is on, counts its own
// rejections as failures, which cannot be changed.
func withHystrix(limit int, circuit bool) contender {
	return contender{fmt.Sprint("hystrix-go, limit ", limit), func(fn call) call {
		c := hystrix.CommandConfig{Timeout: int(patience.Milliseconds()), MaxConcurrentRequests: limit}
		if !circuit {
			c.ErrorPercentThreshold = 101
		}
		key := rand.Text()
		hystrix.ConfigureCommand(key, c)
		return func(ctx context.Context) error { return hystrix.DoC(ctx, key, fn, nil) }
	}}
}
