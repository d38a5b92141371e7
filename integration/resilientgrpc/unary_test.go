package resilientgrpc_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/timeout"
)

// writeOutputs does to opts what gRPC does when a call finishes.
func writeOutputs(opts []grpc.CallOption, md metadata.MD) {
	for _, o := range opts {
		switch o := o.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = md
		case grpc.TrailerCallOption:
			*o.TrailerAddr = md
		case grpc.OnFinishCallOption:
			o.OnFinish(nil)
		}
	}
}

func TestConcurrentCallsKeepTheirOwnContext(t *testing.T) {
	const callers = 8
	var arrived sync.WaitGroup
	arrived.Add(callers)
	release := make(chan struct{})
	s := (&service{unary: func(ctx context.Context, _ *request, _ int64) (*reply, error) {
		arrived.Done()
		<-release
		return &reply{Username: metadata.ValueFromIncomingContext(ctx, "user")[0]}, ctx.Err()
	}}).start(t)
	c := s.protected(t, safe, "collapser.enabled=true")

	doomed, cancel := context.WithCancel(t.Context())
	var others sync.WaitGroup
	for i := range callers - 1 {
		others.Go(func() {
			got, err := c.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "user", strconv.Itoa(i)), &request{})
			assert.NoError(t, err)
			assert.Equal(t, strconv.Itoa(i), got.GetUsername())
		})
	}
	go func() { arrived.Wait(); cancel() }()
	_, err := c.UnaryCall(metadata.AppendToOutgoingContext(doomed, "user", "doomed"), &request{})
	close(release)
	others.Wait()
	assert.Equal(t, codes.Canceled, status.Code(err))
	require.ErrorIs(t, err, context.Canceled)
	assert.EqualValues(t, callers, s.hits.Load())
}

func TestAttemptsDeadlineReachesTheServer(t *testing.T) {
	s := (&service{unary: func(ctx context.Context, _ *request, _ int64) (*reply, error) {
		deadline, _ := ctx.Deadline()
		assert.WithinDuration(t, time.Now().Add(time.Hour), deadline, patience)
		return &reply{}, nil
	}}).start(t)
	_, err := s.protected(t, safe, "timeout.limit=1h").UnaryCall(t.Context(), &request{})
	require.NoError(t, err)
}

func TestCallerGetsTheOutputsOfTheLastAttemptOnce(t *testing.T) {
	for _, attempts := range []string{"2", "3"} {
		s := (&service{unary: func(ctx context.Context, _ *request, n int64) (*reply, error) {
			md := metadata.Pairs("n", strconv.FormatInt(n, 10))
			assert.NoError(t, errors.Join(grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md)))
			if n < 3 {
				return nil, status.Error(codes.Unavailable, "busy")
			}
			return &reply{Username: "name"}, nil
		}}).start(t)
		var (
			header, trailer metadata.MD
			from            peer.Peer
			finished        []error
		)
		got, err := s.protected(t, safe, "retry.max_attempts="+attempts).UnaryCall(t.Context(), &request{},
			grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from), grpc.WaitForReady(true),
			grpc.OnFinish(func(err error) { finished = append(finished, err) }))
		assert.Equal(t, attempts == "3", got.GetUsername() == "name")
		assert.Equal(t, []string{attempts}, header["n"])
		assert.Equal(t, []string{attempts}, trailer["n"])
		assert.Equal(t, s.addr, from.Addr.String())
		assert.Equal(t, []error{err}, finished)
	}
}

func TestNothingIsWrittenAfterTheCallReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			got             reply
			header, trailer metadata.MD
			finishes        int
		)
		began := time.Now()
		err := intercept(t, safe, "timeout.limit=1s").Unary(t.Context(), unaryMethod, &request{}, &got, nil,
			func(_ context.Context, _ string, _, into any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
				time.Sleep(time.Minute) // deaf to its context
				into.(*reply).Username = "late"
				writeOutputs(opts, metadata.Pairs("late", "yes"))
				return nil
			}, grpc.Header(&header), grpc.Trailer(&trailer), grpc.OnFinish(func(error) { finishes++ }))
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		assert.Less(t, time.Since(began), 4*time.Second)
		time.Sleep(time.Hour)
		assert.Empty(t, got.GetUsername())
		assert.Empty(t, header)
		assert.Empty(t, trailer)
		assert.Equal(t, 1, finishes)
	})
}

func TestReplyOfAnotherCodecHasOneWriterAndIsWaitedFor(t *testing.T) {
	type embedding struct{ *reply }
	for _, target := range []any{new([]byte), &embedding{&reply{}}, nil} {
		synctest.Test(t, func(t *testing.T) {
			var writers atomic.Int64
			c := intercept(t, safe, "timeout.limit=1s", "hedge.enabled=true", "hedge.delay=1ms")
			err := c.Unary(t.Context(), unaryMethod, &request{}, target, nil,
				func(_ context.Context, _ string, _, into any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
					assert.True(t, into == target)
					assert.EqualValues(t, 1, writers.Add(1))
					time.Sleep(time.Minute)
					writers.Add(-1)
					return nil
				})
			require.ErrorIs(t, err, timeout.ErrExceeded)
			assert.Zero(t, writers.Load())
			assert.Zero(t, c.stats(unaryMethod).Count(events.Hedged))
		})
	}
}

func TestReplyIsReplacedWhole(t *testing.T) {
	want := &reply{Username: "name"}
	s := (&service{unary: func(context.Context, *request, int64) (*reply, error) { return want, nil }}).start(t)
	c := s.protected(t, safe)
	descriptor := want.ProtoReflect().Descriptor()
	for _, got := range []proto.Message{
		&reply{Hostname: "stale"}, &reply{}, dynamicpb.NewMessage(descriptor), dynamicpb.NewMessage(descriptor),
	} {
		require.NoError(t, c.conn.Invoke(t.Context(), unaryMethod, &request{}, got))
		assert.True(t, proto.Equal(want, got), got)
	}
}

func TestHedgeWinsAndTheLoserIsCancelled(t *testing.T) {
	lost := make(chan struct{})
	s := (&service{unary: func(ctx context.Context, _ *request, n int64) (*reply, error) {
		if n == 1 {
			<-ctx.Done()
			close(lost)
		}
		return &reply{Username: strconv.FormatInt(n, 10)}, nil
	}}).start(t)
	req := &request{ResponseSize: 1}
	got, err := s.protected(t, safe, "hedge.enabled=true", "hedge.delay=5ms").UnaryCall(t.Context(), req)
	req.ResponseSize = 2
	require.NoError(t, err)
	assert.Equal(t, "2", got.GetUsername())
	<-lost
}

func TestUnmarkedMethodRunsOnceWhateverTheSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		c := intercept(t, resilientgrpc.Options{}, "retry.enabled=true", "hedge.enabled=true", "hedge.delay=1ms")
		err := c.Unary(t.Context(), unaryMethod, &request{}, &reply{}, nil,
			func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
				sent.Add(1)
				<-ctx.Done()
				return status.FromContextError(ctx.Err()).Err()
			})
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		assert.EqualValues(t, 1, sent.Load())
	})
}

func TestPushbackIsObeyed(t *testing.T) {
	const never = -1
	for _, c := range []struct {
		code     codes.Code
		pushback []string
		wait     time.Duration
	}{
		{codes.Unavailable, nil, time.Millisecond},
		{codes.Unavailable, []string{"2500"}, 2500 * time.Millisecond},
		{codes.ResourceExhausted, []string{"40"}, 40 * time.Millisecond},
		{codes.Unavailable, []string{"-1"}, never},
		{codes.Unavailable, []string{"soon"}, never},
		{codes.Unavailable, []string{"1", "2"}, never},
		{codes.Unavailable, []string{"60000"}, never},
		{codes.Unavailable, []string{"9223372036854775807"}, never},
		{codes.Internal, []string{"1"}, never},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent, began := 0, time.Now()
			err := intercept(t, safe).Unary(t.Context(), unaryMethod, &request{}, &reply{}, nil,
				func(_ context.Context, _ string, _, _ any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
					if sent++; sent > 1 {
						return nil
					}
					writeOutputs(opts, metadata.MD{"grpc-retry-pushback-ms": c.pushback})
					return status.Error(c.code, "busy")
				})
			assert.Equal(t, c.wait == never, status.Code(err) == c.code, c)
			assert.Equal(t, max(c.wait, 0), time.Since(began), c)
		})
	}
}
