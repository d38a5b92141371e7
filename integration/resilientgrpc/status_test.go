package resilientgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/timeout"
)

func TestStatusOfOurErrors(t *testing.T) {
	limited := rejection(t, "ratelimit.enabled=true", "ratelimit.rate=0.001", "ratelimit.burst=1", "ratelimit.max_wait=0")
	for err, want := range map[error]codes.Code{
		rejection(t, "circuit.mode=force_open"): codes.Unavailable,
		limited:                                 codes.Unavailable,
		bulkhead.ErrFull:                        codes.Unavailable,
		timeout.ErrExceeded:                     codes.DeadlineExceeded,
		context.DeadlineExceeded:                codes.DeadlineExceeded,
		context.Canceled:                        codes.Canceled,
		&command.PanicError{Value: "secret"}:    codes.Internal,
		resilientgrpc.ErrOutcomeUnknown:         codes.Unknown,
	} {
		s := resilientgrpc.Status(fmt.Errorf("secret: %w", err))
		assert.Equal(t, want, s.Code(), err)
		assert.NotContains(t, s.Message(), "secret")
	}
	assert.Len(t, resilientgrpc.Status(limited).Details(), 1)
	require.NoError(t, resilientgrpc.Status(nil).Err())
	assert.Equal(t, codes.Unknown, resilientgrpc.Status(errors.New("other")).Code())
	missing := status.Error(codes.NotFound, "none")
	require.ErrorIs(t, resilientgrpc.Status(missing).Err(), missing)
}

func TestStatusOfASpentQuotaDoesNotHaveAHandlerRunTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		downstream := answering(func(ctx context.Context, _ int64) error { return throttle(ctx, "60000") }).inMemory(t).
			protected(t, resilientgrpc.Options{Name: "svc", Quota: func(context.Context, string, any) string { return "all" }}, "timeout.limit=5s")
		_, _ = downstream.UnaryCall(t.Context(), &request{})
		s := answering(func(ctx context.Context, _ int64) error {
			_, err := downstream.UnaryCall(ctx, &request{}) // after the handler's own side effect
			return resilientgrpc.Status(err).Err()
		})
		c := s.inMemory(t).protected(t, resilientgrpc.Options{Name: "svc", ResendIfRefused: []string{everyMethod}}, "retry.max_delay=2m")
		_, err := c.UnaryCall(t.Context(), &request{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

func TestOversizedMessageIsNoThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&service{unary: func(context.Context, *request, int64) (*reply, error) {
			return &reply{Username: "a long name"}, nil
		}}).inMemory(t).protected(t, safe)
		for size, option := range map[int]grpc.CallOption{
			0: grpc.MaxCallRecvMsgSize(1), 10: grpc.MaxCallSendMsgSize(1), 5 << 20: grpc.EmptyCallOption{},
		} {
			_, err := c.UnaryCall(t.Context(), &request{ResponseStatus: &echoStatus{Message: string(make([]byte, size))}}, option)
			require.Equal(t, codes.ResourceExhausted, status.Code(err))
			assert.Equal(t, command.Ignore, resilientgrpc.Classify(err), err)
		}
		assert.Equal(t, command.Throttled, resilientgrpc.Classify(status.Error(codes.ResourceExhausted, "slow down")))
	})
}
