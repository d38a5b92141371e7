package resilientgrpc_test

import (
	"context"
	"runtime/debug"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/retrypolicy"
)

// reckless would run any ordinary command several times, on other goroutines.
var reckless = []string{"retry.enabled=true", "hedge.enabled=true", "hedge.delay=1ms", "timeout.enabled=true", "timeout.inline=false"}

func guard(t *testing.T, o resilientgrpc.ServerOptions, settings ...string) (*resilientgrpc.ServerInterceptors, *command.Registry) {
	reg := command.NewRegistry()
	set(t, reg, settings...)
	o.Name = "server"
	return command.Must(resilientgrpc.NewServerInterceptors(reg, o)), reg
}

func visit(g *resilientgrpc.ServerInterceptors, method string, handler grpc.UnaryHandler) (any, error) {
	return g.Unary(context.Background(), nil, &grpc.UnaryServerInfo{FullMethod: method}, handler)
}

func TestExcessLoadGetsUnavailableButHealthChecksPass(t *testing.T) {
	g, reg := guard(t, resilientgrpc.ServerOptions{}, "bulkhead.limit=1", "bulkhead.queue=0")
	release, done := make(chan struct{}), make(chan error)
	s := (&service{
		unary:  func(context.Context, *request, int64) (*reply, error) { <-release; return &reply{}, nil },
		stream: func(s serverStream, _ int64) error { <-release; return s.Send(message) },
	}).start(t, g.ServerOptions()...)
	conn := s.dial(t)
	c := pb.NewTestServiceClient(conn)
	call := func() error { _, err := c.UnaryCall(t.Context(), &request{}); return err }
	watch := func() error { _, err := command.Must(c.FullDuplexCall(t.Context())).Recv(); return err }

	go func() { done <- call() }()
	go func() { done <- watch() }()
	eventually(t, func() bool { return s.hits.Load() == 2 })
	assert.Equal(t, codes.Unavailable, status.Code(call()))
	assert.Equal(t, codes.Unavailable, status.Code(watch()))
	checkHealth(t, conn)
	close(release)
	require.NoError(t, <-done)
	require.NoError(t, <-done)
	assert.Equal(t, []string{"server", "server.streams"}, reg.Names())
}

func TestShedCallCarriesPushbackThatOurClientObeys(t *testing.T) {
	g, _ := guard(t, resilientgrpc.ServerOptions{}, "ratelimit.enabled=true", "ratelimit.rate=0.001", "ratelimit.burst=1")
	s := (&service{unary: func(context.Context, *request, int64) (*reply, error) { return &reply{}, nil }}).start(t, g.ServerOptions()...)
	c := s.protected(t, safe)
	command.Must(c.UnaryCall(t.Context(), &request{}))
	var trailer metadata.MD
	_, err := c.UnaryCall(t.Context(), &request{}, grpc.Trailer(&trailer))
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.InEpsilon(t, 1e6, command.Must(strconv.Atoi(trailer["grpc-retry-pushback-ms"][0])), 0.1)
	var exhausted *retrypolicy.ExhaustedError
	require.ErrorAs(t, err, &exhausted)
	assert.Equal(t, retrypolicy.WaitTooLong, exhausted.Reason)
}

func TestLowPriorityIsShedFirstAndNamedMethodsStandApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := guard(t, resilientgrpc.ServerOptions{
			Priority: func(_ context.Context, method string) bulkhead.Priority {
				return map[string]bulkhead.Priority{"low": bulkhead.Low, "high": bulkhead.High}[method]
			},
			NameFunc: func(_ context.Context, method string) string { return map[string]string{"apart": "reports"}[method] },
		}, "bulkhead.limit=1", "bulkhead.queue=1")
		for _, c := range []struct {
			method string
			want   error
		}{{"low", nil}, {"low", bulkhead.ErrFull}, {"normal", nil}, {"normal", bulkhead.ErrFull}, {"high", nil}, {"apart", nil}} {
			go func() {
				_, err := visit(g, c.method, func(context.Context, any) (any, error) { time.Sleep(100 * time.Millisecond); return nil, nil })
				assert.ErrorIs(t, err, c.want, c.method)
			}()
			synctest.Wait()
		}
		time.Sleep(time.Second)
	})
}

func TestHandlerRunsOnceOnTheCallsGoroutineAndHasTheLastWord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, reg := guard(t, resilientgrpc.ServerOptions{}, reckless...)
		for _, c := range []struct {
			took time.Duration
			err  error
		}{{time.Second, errBusy}, {time.Minute, nil}, {time.Second, status.Error(codes.NotFound, "none")}} {
			runs := 0
			got, err := visit(g, unaryMethod, func(context.Context, any) (any, error) {
				runs++
				assert.Contains(t, string(debug.Stack()), "resilientgrpc_test.visit(")
				time.Sleep(c.took)
				return "reply", c.err
			})
			assert.Equal(t, []any{"reply", c.err, 1}, []any{got, err, runs})
		}
		assert.EqualValues(t, 1, command.Must(reg.Stats("server")).Failed)
	})
}

func explode(context.Context, any) (any, error) { panic("boom") }

func TestPanicReachesARecoveryInterceptorWithItsStack(t *testing.T) {
	g, reg := guard(t, resilientgrpc.ServerOptions{}, reckless...)
	defer func() {
		assert.Equal(t, "boom", recover())
		assert.Contains(t, string(debug.Stack()), "resilientgrpc_test.explode(")
		st := command.Must(reg.Stats("server"))
		assert.Zero(t, st.InFlight)
		assert.EqualValues(t, 1, st.Failed)
	}()
	_, _ = visit(g, unaryMethod, explode)
}
