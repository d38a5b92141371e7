package calls

import (
	"context"
	"testing"

	retrygo "github.com/avast/retry-go/v4"
	"github.com/cenkalti/backoff/v5"

	"github.com/resilient/resilient/retrypolicy"
)

type operation = func() (int, error)

// retries gives each library three attempts with no delay. Options and the
// operation are made once, outside the timed loop.
func retries(b *testing.B, failures int) {
	row := func(name string, prepare func(context.Context, operation) operation) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				var state struct {
					calls int
					_     [120]byte // keeps the two goroutines' counters off one cache line
				}
				retry := prepare(ctx, func() (int, error) {
					if state.calls++; state.calls <= failures {
						return 0, errDown
					}
					return state.calls, nil
				})
				for ; pb.Next(); state.calls = 0 {
					if v, err := retry(); err != nil || v != failures+1 {
						b.Errorf("got %v, %v", v, err)
						return
					}
				}
			})
		})
	}
	row("default", func(ctx context.Context, op operation) operation {
		policy := retrypolicy.New[int]().MaxAttempts(3).Delay(0)
		return func() (int, error) { return policy.Get(ctx, op) }
	})
	row("backoff", func(ctx context.Context, op operation) operation {
		options := []backoff.RetryOption{backoff.WithMaxTries(3), backoff.WithBackOff(&backoff.ZeroBackOff{})}
		return func() (int, error) { return backoff.Retry(ctx, op, options...) }
	})
	row("retry-go", func(ctx context.Context, op operation) operation {
		options := []retrygo.Option{retrygo.Context(ctx), retrygo.Attempts(3), retrygo.Delay(0), retrygo.DelayType(retrygo.FixedDelay)}
		return func() (int, error) { return retrygo.DoWithData(op, options...) }
	})
}

func BenchmarkRetryFirstTry(b *testing.B)    { retries(b, 0) }
func BenchmarkRetryTwoFailures(b *testing.B) { retries(b, 2) }
