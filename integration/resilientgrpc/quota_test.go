package resilientgrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/ratelimit"
)

// throttle returns a handler's error for a spent quota, with pushback of ms.
func throttle(ctx context.Context, ms string) error {
	_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", ms))
	return status.Error(codes.ResourceExhausted, "slow down")
}

// answering is a service whose unary and streaming methods both end with answer's error.
func answering(answer func(ctx context.Context, n int64) error) *service {
	return &service{
		unary: func(ctx context.Context, _ *request, n int64) (*reply, error) { return &reply{}, answer(ctx, n) },
		stream: func(s serverStream, n int64) error {
			if err := answer(s.Context(), n); err != nil {
				return err
			}
			return echo(s, n)
		},
	}
}

// kinds has a call of each kind, by its method.
var kinds = map[string]func(context.Context, *guarded) error{
	unaryMethod:  func(ctx context.Context, c *guarded) error { _, err := c.UnaryCall(ctx, &request{}); return err },
	streamMethod: func(ctx context.Context, c *guarded) error { _, err := converse(ctx, c, "a"); return err },
}

func TestThrottlingMovesNoCircuitAndHasItsOwnCount(t *testing.T) {
	detailed := command.Must(status.New(codes.ResourceExhausted, "slow down").
		WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)})).Err()
	for method, call := range kinds {
		for _, c := range []struct {
			answer   func(context.Context, int64) error
			attempts int
		}{
			{func(ctx context.Context, _ int64) error { return throttle(ctx, "1000") }, 3},
			{func(context.Context, int64) error { return detailed }, 3},
			{func(ctx context.Context, _ int64) error { return throttle(ctx, "-1") }, 1},
		} {
			synctest.Test(t, func(t *testing.T) {
				client := answering(c.answer).inMemory(t).protected(t, safe, "circuit.min_calls=1")
				began := time.Now()
				assert.Equal(t, codes.ResourceExhausted, status.Code(call(t.Context(), client)))
				assert.GreaterOrEqual(t, time.Since(began), time.Duration(c.attempts-1)*time.Second)
				assert.Equal(t, circuit.Closed, client.stats(method).Circuit)
				assert.EqualValues(t, c.attempts, client.stats(method).Count(events.Throttled))
			})
		}
	}
}

func apiKey(ctx context.Context) string {
	md, _ := metadata.FromOutgoingContext(ctx)
	return md.Get("key")[0]
}

func TestSpentQuotaHoldsBackOnlyItsOwnCalls(t *testing.T) {
	for _, call := range kinds {
		synctest.Test(t, func(t *testing.T) {
			s := answering(func(ctx context.Context, n int64) error {
				if n == 1 {
					return throttle(ctx, "60000")
				}
				return nil
			})
			c := s.inMemory(t).protected(t, resilientgrpc.Options{
				Name: "svc", Quota: func(ctx context.Context, _ string, _ any) string { return apiKey(ctx) },
			}, "timeout.limit=5s")
			spent, other := metadata.AppendToOutgoingContext(t.Context(), "key", "a"), metadata.AppendToOutgoingContext(t.Context(), "key", "b")
			require.Error(t, call(spent, c))

			err := call(spent, c)
			assert.Equal(t, codes.ResourceExhausted, status.Code(err))
			assert.True(t, command.NotRun(err))
			assert.EqualValues(t, 1, s.hits.Load())
			require.NoError(t, call(other, c))

			time.Sleep(59 * time.Second)
			began := time.Now()
			require.NoError(t, call(spent, c))
			assert.GreaterOrEqual(t, time.Since(began), time.Second)
		})
	}
}

func TestConsentResendsAWriteOnlyAfterThrottling(t *testing.T) {
	consent := resilientgrpc.Options{Name: "svc", ResendIfRefused: []string{everyMethod}}
	throttled := func(ctx context.Context) error { return throttle(ctx, "5") }
	for method, call := range kinds {
		for i, c := range []struct {
			options resilientgrpc.Options
			first   func(context.Context) error
			sent    int
		}{
			{consent, throttled, 2},
			{consent, hang, 1},
			{consent, func(context.Context) error { return errBusy }, 1},
			{consent, func(ctx context.Context) error { _ = throttled(ctx); return errBusy }, 1},
			{resilientgrpc.Options{}, throttled, 1},
		} {
			synctest.Test(t, func(t *testing.T) {
				s := answering(func(ctx context.Context, n int64) error {
					if n == 1 {
						return c.first(ctx)
					}
					return nil
				})
				err := call(t.Context(), s.inMemory(t).protected(t, c.options, "timeout.first_data=1s"))
				assert.Equal(t, c.sent == 2, err == nil, "%s %d: %v", method, i, err)
				assert.EqualValues(t, c.sent, s.hits.Load(), "%s %d", method, i)
			})
		}
	}
}

func TestCallsCostTokensOfTheirOwnPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{unary: succeed}).inMemory(t).protected(t, resilientgrpc.Options{
			Name:      "svc",
			Cost:      func(_ context.Context, _ string, req any) int { return int(req.(*request).GetResponseSize()) },
			Partition: func(ctx context.Context, target, _ string) string { return target + " " + apiKey(ctx) },
		}, "ratelimit.enabled=true", "ratelimit.rate=1", "ratelimit.burst=10", "ratelimit.max_wait=0")
		for _, key := range []string{"a", "b"} {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "key", key)
			_, err := c.UnaryCall(ctx, &request{ResponseSize: 6})
			require.NoError(t, err)
			_, err = c.UnaryCall(ctx, &request{ResponseSize: 6})
			require.ErrorIs(t, err, ratelimit.ErrLimited)
			assert.ErrorContains(t, err, "passthrough:///server "+key)
			assert.Equal(t, codes.Unavailable, status.Code(err))
		}
	})
}
