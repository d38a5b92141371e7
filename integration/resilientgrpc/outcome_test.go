package resilientgrpc_test

import (
	"context"
	"sync/atomic"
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
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/timeout"
)

// bothWays runs test for streams that may be repeated, and for those that may not.
func bothWays(t *testing.T, test func(*testing.T, resilientgrpc.Options)) {
	t.Run("safe", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, safe) }) })
	t.Run("once", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, resilientgrpc.Options{Name: "svc"}) })
	})
}

func TestStreamsThatFailMidwayAreFailures(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		c := (&service{stream: func(s serverStream, _ int64) error { _ = s.Send(message); return errBusy }}).inMemory(t).protected(t, o)
		for range 200 {
			_, err := converse(t.Context(), c)
			require.Equal(t, codes.Unavailable, status.Code(err))
			time.Sleep(50 * time.Millisecond) // a run of failures must be long in time too
		}
		assert.Zero(t, c.stats(streamMethod).Succeeded)
		assert.EqualValues(t, 200, c.stats(streamMethod).Count(events.CallFailed))
		assert.NotZero(t, c.stats(streamMethod).Count(events.CircuitRejected))
	})
}

func TestProbeIsDecidedByItsFirstMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		var healthy atomic.Bool
		c := (&service{stream: func(s serverStream, _ int64) error {
			if !healthy.Load() {
				return errBusy
			}
			_ = s.Send(message)
			return hang(s.Context())
		}}).inMemory(t).protected(t, o, "circuit.min_calls=1", "circuit.open_for=1s")
		for range 3 {
			_, err := converse(t.Context(), c)
			require.Error(t, err)
			assert.Equal(t, circuit.Open, c.stats(streamMethod).Circuit)
			time.Sleep(time.Minute)
		}
		healthy.Store(true)
		for range 10 {
			_, err := command.Must(c.FullDuplexCall(t.Context())).Recv()
			require.NoError(t, err)
		}
		assert.Equal(t, circuit.Closed, c.stats(streamMethod).Circuit)
	})
}

func TestCallerThatLeavesAStreamIsNoFailureAndGetsItsOutputs(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		n := (&service{stream: func(s serverStream, _ int64) error { _ = s.Send(message); return hang(s.Context()) }}).inMemory(t)
		for way := range 4 {
			c := n.protected(t, o, "circuit.min_calls=1")
			ctx, cancel := context.WithCancel(t.Context())
			var header metadata.MD
			finished := make(chan error, 2)
			stream := command.Must(c.FullDuplexCall(ctx, grpc.Header(&header), grpc.OnFinish(func(err error) { finished <- err })))
			if way&1 != 0 {
				command.Must(stream.Recv())
			}
			if way&2 != 0 {
				c.conn.Close()
			} else {
				cancel()
			}
			assert.Equal(t, codes.Canceled, status.Code(<-finished), way)
			synctest.Wait()
			stats := c.stats(streamMethod)
			assert.Equal(t, circuit.Closed, stats.Circuit, way)
			assert.Zero(t, stats.Streams+stats.InFlight, way)
			assert.EqualValues(t, 1, stats.Calls, way)
			assert.Empty(t, finished, way)
			assert.True(t, way&1 == 0 || len(header) > 0, way)
			cancel()
		}
	})
}

func TestQuietStreamHasNoLimitByDefault(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		s := &service{stream: func(s serverStream, _ int64) error {
			for range 2 {
				time.Sleep(time.Hour)
				_ = s.Send(message)
			}
			return nil
		}}
		got, err := converse(t.Context(), s.inMemory(t).protected(t, o, "timeout.total=10s"))
		require.NoError(t, err)
		assert.Len(t, got, 2)
	})
}

func TestSilenceIsCutOffWhereALimitIsSet(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		s := &service{stream: func(s serverStream, n int64) error {
			if n > 1 {
				_ = s.Send(message)
			}
			return hang(s.Context())
		}}
		c := s.inMemory(t).protected(t, o, "timeout.first_data=2s", "timeout.idle=1m")
		got, err := converse(t.Context(), c)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		var exceeded *timeout.ExceededError
		require.ErrorAs(t, err, &exceeded)
		retried := len(o.Idempotent) > 0
		assert.Equal(t, retried, len(got) == 1)
		assert.Equal(t, retried, exceeded.Idle)
		assert.Equal(t, !retried, exceeded.FirstData)
		synctest.Wait()
		assert.Equal(t, s.hits.Load(), int64(c.stats(streamMethod).Count(events.TimedOut)))
	})
}

func TestQuietStreamsStarveNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		const streams = 2000
		c := (&service{unary: succeed, stream: echo}).inMemory(t).protected(t, o)
		for range streams {
			command.Must(c.FullDuplexCall(t.Context()))
		}
		time.Sleep(time.Minute)
		assert.Equal(t, streams, c.stats(streamMethod).Streams)
		for _, call := range kinds {
			require.NoError(t, call(t.Context(), c))
		}
	})
}

func TestQuietStreamDoesNotKeepACircuitOpen(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		var healthy atomic.Bool
		c := (&service{stream: echo, unary: func(context.Context, *request, int64) (*reply, error) {
			if healthy.Load() {
				return &reply{}, nil
			}
			return nil, errBusy
		}}).inMemory(t).protected(t, o, "circuit.min_calls=1", "circuit.open_for=1s")
		require.Error(t, kinds[unaryMethod](t.Context(), c))
		healthy.Store(true)
		time.Sleep(2 * time.Second)
		command.Must(c.FullDuplexCall(t.Context())) // the probe
		assert.Less(t, recovery(t.Context(), c, 100*time.Millisecond), 10*time.Second)
	})
}
