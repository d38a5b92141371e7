package resilientgrpc_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

// connections counts those that a server has open.
type connections struct{ open atomic.Int64 }

func (*connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*connections) HandleRPC(context.Context, stats.RPCStats)                         {}

func (c *connections) HandleConn(_ context.Context, s stats.ConnStats) {
	if _, begins := s.(*stats.ConnBegin); begins {
		c.open.Add(1)
	} else {
		c.open.Add(-1)
	}
}

func TestNoStreamOrGoroutineIsLeftAfterMixedCalls(t *testing.T) {
	const calls, callers, kinds = 10000, 32, 50
	const flaky, missing, stalled, cancelled, streamed = 0, 1, 2, 3, 4
	g, _ := guard(t, resilientgrpc.ServerOptions{}, "bulkhead.limit=24", "bulkhead.queue=0")
	var conns connections
	s := (&service{
		unary: func(ctx context.Context, req *request, n int64) (*reply, error) {
			switch kind := req.GetResponseSize(); {
			case kind == flaky && n%2 == 0:
				return nil, errBusy
			case kind == missing:
				return nil, status.Error(codes.NotFound, "none")
			case kind == stalled || kind == cancelled:
				<-ctx.Done()
			}
			return &reply{}, ctx.Err()
		},
		stream: func(s serverStream, n int64) error {
			if _ = s.Send(message); n%2 == 0 {
				return errBusy
			}
			return nil
		},
	}).start(t, append(g.ServerOptions(), grpc.StatsHandler(&conns))...)
	c := s.protected(t, safe, "timeout.limit=60ms", "circuit.mode=observe", "retry.budget=0", "retry.max_attempts=2",
		"hedge.enabled=true", "hedge.delay=20ms", "hedge.max=2")
	c.conn.Connect()
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Ready })
	_, _ = c.UnaryCall(t.Context(), &request{ResponseSize: missing})
	before := goleak.IgnoreCurrent() // the connection stays, so that closing it hides nothing

	call := func(i int64) {
		ctx, kind := t.Context(), int32(i%kinds)
		switch kind {
		case cancelled:
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			time.AfterFunc(time.Duration(i%7)*300*time.Microsecond, cancel)
		case streamed:
			stream, err := c.FullDuplexCall(ctx)
			for err == nil {
				_, err = stream.Recv()
			}
			return
		}
		_, _ = c.UnaryCall(ctx, &request{ResponseSize: kind})
	}
	call(stalled)
	var next atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for i := next.Add(1); i <= calls; i = next.Add(1) {
				call(i)
			}
		})
	}
	running.Wait()

	eventually(t, func() bool { st := c.stats(unaryMethod); return st.InFlight == 0 && st.Abandoned == 0 })
	// A race may have had the connection replaced. The one that is left has goroutines of its own.
	eventually(t, func() bool { return conns.open.Load() == 1 })
	ignored := []goleak.Option{before}
	for _, f := range []string{"(*http2Client).reader", "(*http2Server).HandleStreams", "(*http2Server).keepalive", "(*loopyWriter).run"} {
		ignored = append(ignored, goleak.IgnoreAnyFunction("google.golang.org/grpc/internal/transport."+f))
	}
	goleak.VerifyNone(t, ignored...)
	assert.EqualValues(t, calls+2, c.stats(unaryMethod).Calls+c.stats(streamMethod).Calls)
	for _, kind := range []events.Kind{events.CallSucceeded, events.CallCanceled, events.TimedOut, events.Retrying, events.Hedged} {
		assert.NotZero(t, c.stats(unaryMethod).Count(kind), kind)
	}
}
