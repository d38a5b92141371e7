package resilientgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/timeout"
)

func TestTimeoutIsRetried(t *testing.T) {
	for _, inline := range []string{"false", "true"} {
		for _, late := range []error{context.DeadlineExceeded, status.Error(codes.Internal, "interrupted")} {
			s := (&service{unary: func(ctx context.Context, _ *request, _ int64) (*reply, error) {
				<-ctx.Done()
				return nil, late
			}}).start(t)
			c := s.protected(t, safe, "timeout.limit=30ms", "timeout.inline="+inline)
			_, err := c.UnaryCall(t.Context(), &request{})
			require.ErrorIs(t, err, timeout.ErrExceeded)
			assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
			assert.EqualValues(t, 3, c.stats(unaryMethod).Count(events.TimedOut))
		}
	}
}

type brokenCredentials struct{}

func (brokenCredentials) RequireTransportSecurity() bool { return false }

func (brokenCredentials) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return nil, errors.New("no token")
}

func TestErrorsMadeOnOurSideSayNothingOfTheServer(t *testing.T) {
	s := (&service{unary: succeed, stream: echo}).start(t)
	for name, bad := range map[string]struct {
		ctx  context.Context
		opts []grpc.CallOption
		text string
	}{
		"metadata":    {ctx: metadata.AppendToOutgoingContext(t.Context(), "user", "Zoë")},
		"compressor":  {ctx: t.Context(), opts: []grpc.CallOption{grpc.UseCompressor("none such")}},
		"credentials": {ctx: t.Context(), opts: []grpc.CallOption{grpc.PerRPCCredentials(brokenCredentials{})}},
		"request":     {ctx: t.Context(), text: "\xff"},
	} {
		c := s.protected(t, safe, "circuit.min_calls=1")
		req := &request{ResponseStatus: &echoStatus{Message: bad.text}}
		for range 20 {
			_, err := c.UnaryCall(bad.ctx, req, bad.opts...)
			require.Error(t, err, name)
			stream, err := c.FullDuplexCall(bad.ctx, bad.opts...)
			if err == nil {
				err = stream.Send(&streamRequest{ResponseStatus: req.GetResponseStatus()})
			}
			require.Error(t, err, name)
		}
		for _, method := range []string{unaryMethod, streamMethod} {
			stats := c.stats(method)
			assert.Equal(t, circuit.Closed, stats.Circuit, name)
			assert.EqualValues(t, 20, stats.Count(events.CallFailed), name)
			assert.Zero(t, stats.Count(events.Retrying)+stats.Count(events.CircuitRejected), name)
		}
	}
}

func TestReplyThatTheServerCannotEncodeIsItsFailure(t *testing.T) {
	s := (&service{unary: func(context.Context, *request, int64) (*reply, error) { return &reply{Username: "\xff"}, nil }}).start(t)
	c := s.protected(t, safe, "circuit.min_calls=1")
	_, err := c.UnaryCall(t.Context(), &request{})
	require.ErrorContains(t, err, "error while marshaling")
	assert.Equal(t, circuit.Open, c.stats(unaryMethod).Circuit)
}

func TestWriteWhoseConnectionBreaksIsNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{unary: func(ctx context.Context, _ *request, _ int64) (*reply, error) { return nil, hang(ctx) }}
		n := s.inMemory(t)
		c := n.protected(t, resilientgrpc.Options{Name: "svc"})
		time.AfterFunc(time.Second, func() { n.down.Store(true); n.dialed("server")[0].Close() })
		_, err := c.UnaryCall(t.Context(), &request{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Zero(t, c.stats(unaryMethod).Count(events.Retrying))
	})
}

func TestWriteIsNotReportedAsRefusedByItsOwnFirstAttempt(t *testing.T) {
	for _, refusal := range []codes.Code{codes.AlreadyExists, codes.NotFound, codes.FailedPrecondition, codes.Aborted, codes.PermissionDenied} {
		for i, c := range []struct {
			options resilientgrpc.Options
			first   func(context.Context) error
			want    codes.Code
		}{
			{safe, hang, codes.DeadlineExceeded},
			{safe, func(context.Context) error { return errBusy }, codes.Unavailable},
			{safe, func(ctx context.Context) error { return throttle(ctx, "1") }, refusal},
			{reads, hang, refusal},
		} {
			synctest.Test(t, func(t *testing.T) {
				answer := func(ctx context.Context, n int64) error {
					if n%2 == 1 {
						return c.first(ctx)
					}
					return status.Error(refusal, "done already")
				}
				client := (&service{
					unary:  func(ctx context.Context, _ *request, n int64) (*reply, error) { return nil, answer(ctx, n) },
					stream: func(s serverStream, n int64) error { return answer(s.Context(), n) },
				}).inMemory(t).protected(t, c.options, "timeout.first_data=1s")
				_, unaryErr := client.UnaryCall(t.Context(), &request{})
				_, streamErr := converse(t.Context(), client, "a")
				for _, err := range []error{unaryErr, streamErr} {
					name := fmt.Sprint(refusal, i, err)
					assert.Equal(t, c.want, status.Code(err), name)
					assert.Equal(t, c.want != refusal, errors.Is(err, resilientgrpc.ErrOutcomeUnknown), name)
					assert.Contains(t, status.Convert(err).Message(), "done already", name)
				}
			})
		}
	}
}

func TestHedgeThatIsRefusedWaitsForTheFirstRun(t *testing.T) {
	missing := status.Error(codes.NotFound, "none")
	for _, first := range []error{nil, missing} {
		synctest.Test(t, func(t *testing.T) {
			s := &service{unary: func(_ context.Context, _ *request, n int64) (*reply, error) {
				if n > 1 {
					return nil, missing
				}
				time.Sleep(time.Second)
				return &reply{}, first
			}}
			_, err := s.inMemory(t).protected(t, safe, "hedge.enabled=true", "hedge.delay=5ms").UnaryCall(t.Context(), &request{})
			assert.Equal(t, status.Code(first), status.Code(err))
			assert.EqualValues(t, 2, s.hits.Load())
		})
	}
}
