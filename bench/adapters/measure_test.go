package adapters

import (
	"context"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/hedge"
)

const permits = 256

func inline(s *config.Settings) { s.Timeout.Inline = true }

func unraced(s *config.Settings) { s.Hedge.Overdue = hedge.Off }

// policies are failsafe-go's equivalent of our defaults.
func policies[R any](retry failsafe.Policy[R]) []failsafe.Policy[R] {
	return []failsafe.Policy[R]{
		retry,
		circuitbreaker.NewBuilder[R]().WithFailureRateThreshold(0.5, 20, 10*time.Second).Build(),
		timeout.New[R](5 * time.Second),
		failsafeBulkhead[R](),
	}
}

func failsafeBulkhead[R any]() bulkhead.Bulkhead[R] {
	return bulkhead.NewBuilder[R](permits).WithMaxWaitTime(time.Second).Build()
}

// measure makes calls from one goroutine for each CPU, each under a cancellable
// context of its own, as a request has.
func measure(b *testing.B, caller func(context.Context) func() error) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for call := caller(ctx); pb.Next(); {
			if err := call(); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

type traceKey struct{}

// exchange uses ctx as a real transport does: it derives a child, looks at it,
// and cancels it.
func exchange(ctx context.Context) error {
	child, cancel := context.WithCancel(context.WithValue(ctx, traceKey{}, true))
	defer cancel()
	select {
	case <-child.Done():
		return child.Err()
	default:
		return nil
	}
}
