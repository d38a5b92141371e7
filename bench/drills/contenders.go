package main

import (
	"context"
	"crypto/rand"
	"errors"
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

// untuned are the contenders of the incidents. None is told anything about the
// dependency: the peers have the classic numbers, or their adaptive limiter's defaults.
func untuned() []contender {
	return []contender{
		ours(func(*config.Settings) {}), unprotected,
		withFailsafe("failsafe-go, fixed", failsafeBreaker(), fsbulkhead.New[none](256)),
		withFailsafe("failsafe-go, adaptive", failsafeBreaker(), adaptivelimiter.NewBuilder[none]().Build()),
		withHystrix(256, true),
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
	return contender{"hystrix-go", func(fn call) call {
		c := hystrix.CommandConfig{Timeout: int(patience.Milliseconds()), MaxConcurrentRequests: limit}
		if !circuit {
			c.ErrorPercentThreshold = 101
		}
		key := rand.Text()
		hystrix.ConfigureCommand(key, c)
		return func(ctx context.Context) error { return hystrix.DoC(ctx, key, fn, nil) }
	}}
}
