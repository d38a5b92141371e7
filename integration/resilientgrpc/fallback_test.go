package resilientgrpc_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/events"
)

func TestFallbackAnswersForEachKindOfFailure(t *testing.T) {
	for _, c := range []struct {
		answer  func(context.Context, int64) error
		setting string
		cause   codes.Code
	}{
		{func(context.Context, int64) error { return status.Error(codes.Internal, "broken") }, "circuit.mode=auto", codes.Internal},
		{func(ctx context.Context, _ int64) error { return throttle(ctx, "1") }, "circuit.mode=auto", codes.ResourceExhausted},
		{func(ctx context.Context, _ int64) error { return hang(ctx) }, "circuit.mode=auto", codes.DeadlineExceeded},
		{nil, "circuit.mode=force_open", codes.Unavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := safe
			o.Fallback = func(_ context.Context, method string, req, into any, cause error) error {
				assert.Equal(t, unaryMethod, method)
				assert.EqualValues(t, 7, req.(*request).GetResponseSize())
				into.(*reply).Username = status.Code(cause).String()
				return nil
			}
			client := answering(c.answer).inMemory(t).protected(t, o, c.setting)
			var finished []error
			got, err := client.UnaryCall(t.Context(), &request{ResponseSize: 7}, grpc.OnFinish(func(err error) { finished = append(finished, err) }))
			require.NoError(t, err)
			assert.Equal(t, c.cause.String(), got.GetUsername())
			assert.Equal(t, []error{nil}, finished)
			assert.EqualValues(t, 1, client.stats(unaryMethod).Count(events.FallbackSucceeded))
		})
	}
}

func TestFallbackThatDoesNotAnswerLeavesTheStatusAndTheReply(t *testing.T) {
	errNoCopy := errors.New("no copy")
	for kind, result := range map[events.Kind]func(error) error{
		events.FallbackMissing: func(cause error) error { return cause },
		events.FallbackFailed:  func(error) error { return errNoCopy },
	} {
		o := safe
		o.Fallback = func(_ context.Context, _ string, _, into any, cause error) error {
			into.(*reply).Username = "half"
			return result(cause)
		}
		c, got := failing(t, errBusy).protected(t, o), new(reply)
		err := c.conn.Invoke(t.Context(), unaryMethod, &request{}, got)
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Equal(t, kind == events.FallbackFailed, errors.Is(err, errNoCopy))
		assert.Empty(t, got.GetUsername())
		assert.EqualValues(t, 1, c.stats(unaryMethod).Count(kind))
	}
}

func TestFallbackIsNotAskedAboutAnAnswer(t *testing.T) {
	o := safe
	o.Fallback = func(context.Context, string, any, any, error) error { return nil }
	_, err := failing(t, status.Error(codes.NotFound, "none")).protected(t, o).UnaryCall(t.Context(), &request{})
	assert.Equal(t, codes.NotFound, status.Code(err))
}

func TestFallbackHasTheLastWordOnAReplyOfAnotherCodec(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, got := safe, ""
		o.Fallback = func(_ context.Context, _ string, _, into any, _ error) error {
			*into.(*string) = "fallback"
			return nil
		}
		err := intercept(t, o, "timeout.limit=1s").Unary(t.Context(), unaryMethod, "", &got, nil,
			func(_ context.Context, _ string, _, into any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
				time.Sleep(time.Minute)
				*into.(*string) = "late"
				return nil
			})
		require.NoError(t, err)
		assert.Equal(t, "fallback", got)
	})
}
