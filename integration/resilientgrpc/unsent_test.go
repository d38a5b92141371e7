package resilientgrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

// behind returns a client with default settings whose own options come after ours.
func (n *network) behind(t *testing.T, o resilientgrpc.Options, later ...grpc.DialOption) *guarded {
	g := &guarded{reg: command.NewRegistry()}
	g.ClientInterceptors = command.Must(resilientgrpc.NewClientInterceptors(g.reg, o))
	n.connect(t, g, "passthrough:///server", append(g.DialOptions(), later...)...)
	return g
}

// breakDown breaks the connection, and returns once gRPC has failed to make another.
func (n *network) breakDown(cc *grpc.ClientConn) {
	n.down.Store(true)
	n.dialed("server")[0].Close()
	time.Sleep(time.Millisecond)
	cc.Connect()
	time.Sleep(time.Millisecond)
	n.down.Store(false)
}

// rejection returns the error of a command that did not run.
func rejection(t *testing.T, settings ...string) error {
	reg := command.NewRegistry()
	set(t, reg, settings...)
	cmd := command.Must(command.New(reg, command.Spec[int, int]{Name: "secret", Run: func(context.Context, int) (int, error) { return 0, nil }}))
	_, _ = cmd.Execute(t.Context(), 0)
	_, err := cmd.Execute(t.Context(), 0)
	require.True(t, command.NotRun(err))
	return err
}

func TestWriteIsNotResentThoughALaterInterceptorHidesItsPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{unary: succeed}
		n := s.inMemory(t)
		c := n.behind(t, resilientgrpc.Options{Name: "svc"}, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				_ = next(ctx, method, req, reply, cc)
				n.breakDown(cc)
				return errBusy
			}))
		_, err := c.UnaryCall(t.Context(), &request{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

// spoiled is a stream whose reads fail above gRPC, once the server has had its turn.
type spoiled struct {
	grpc.ClientStream
	fail func() error
}

func (s spoiled) RecvMsg(any) error {
	time.Sleep(time.Millisecond)
	return s.fail()
}

func spoiling(fail func() error) grpc.DialOption {
	return grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
		next grpc.Streamer, _ ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		s, err := next(ctx, desc, cc, method)
		return spoiled{s, fail}, err
	})
}

func TestOpenedStreamIsNeverTakenForUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{stream: echo}
		n := s.inMemory(t)
		var c *guarded
		c = n.behind(t, resilientgrpc.Options{Name: "svc", ResendIfRefused: []string{everyMethod}},
			spoiling(func() error { n.breakDown(c.conn); return errBusy }))
		_, err := converse(t.Context(), c, "a")
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

func TestAnotherCommandsRejectionDoesNotMakeASentCallNotRun(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		rejected := rejection(t, "circuit.mode=force_open")
		c := (&service{unary: succeed, stream: echo}).inMemory(t).behind(t, o, spoiling(func() error { return rejected }),
			grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
				next grpc.UnaryInvoker, opts ...grpc.CallOption,
			) error {
				_ = next(ctx, method, req, reply, cc, opts...)
				return rejected
			}))
		for method, call := range kinds {
			err := call(t.Context(), c)
			require.ErrorIs(t, err, rejected, method)
			assert.False(t, command.NotRun(err), method)
		}
	})
}

func TestStreamThatCannotOpenAndIgnoresItsContextKeepsItsPermit(t *testing.T) {
	bothWays(t, func(t *testing.T, o resilientgrpc.Options) {
		release := make(chan struct{})
		defer close(release)
		c := new(service).inMemory(t).behind(t, o, grpc.WithChainStreamInterceptor(
			func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, grpc.Streamer, ...grpc.CallOption) (grpc.ClientStream, error) {
				<-release
				return nil, errBusy
			}))
		set(t, c.reg, "bulkhead.limit=4", "timeout.limit=1s", "circuit.enabled=false")
		for range 100 {
			_, err := c.FullDuplexCall(t.Context())
			require.Error(t, err)
		}
		assert.EqualValues(t, 4, c.stats(streamMethod).Abandoned)
	})
}
