package resilientgrpc_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds a wait for something that is bound to happen.
const patience = 20 * time.Second

const (
	unaryMethod  = pb.TestService_UnaryCall_FullMethodName
	streamMethod = pb.TestService_FullDuplexCall_FullMethodName
	everyMethod  = "/grpc.testing.TestService/*"
)

type (
	serverStream = pb.TestService_FullDuplexCallServer
	request      = pb.SimpleRequest
	reply        = pb.SimpleResponse
)

// service is a real server on loopback. Its functions also get the number of the call, from 1.
type service struct {
	pb.UnimplementedTestServiceServer
	unary  func(ctx context.Context, req *request, n int64) (*reply, error)
	stream func(s serverStream, n int64) error

	hits   atomic.Int64
	addr   string
	server *grpc.Server
}

func (s *service) UnaryCall(ctx context.Context, req *request) (*reply, error) {
	return s.unary(ctx, req, s.hits.Add(1))
}

func (s *service) CacheableUnaryCall(ctx context.Context, req *request) (*reply, error) {
	return s.UnaryCall(ctx, req)
}

func (s *service) FullDuplexCall(stream serverStream) error { return s.stream(stream, s.hits.Add(1)) }

func (s *service) start(t *testing.T, opts ...grpc.ServerOption) *service {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s.addr, s.server = listener.Addr().String(), grpc.NewServer(opts...)
	pb.RegisterTestServiceServer(s.server, s)
	healthpb.RegisterHealthServer(s.server, health.NewServer())
	go func() { _ = s.server.Serve(listener) }()
	t.Cleanup(s.server.Stop)
	return s
}

func failing(t *testing.T, err error) *service {
	return (&service{unary: func(context.Context, *request, int64) (*reply, error) { return nil, err }}).start(t)
}

func (s *service) dial(t *testing.T, opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// guarded is a set of interceptors with short waits between attempts.
type guarded struct {
	*resilientgrpc.ClientInterceptors
	pb.TestServiceClient
	conn *grpc.ClientConn
	reg  *command.Registry
}

func intercept(t *testing.T, o resilientgrpc.Options, settings ...string) *guarded {
	reg := command.NewRegistry(command.WithDefaults(func(s *config.Settings) {
		s.Retry.Delay, s.Retry.Jitter, s.Timeout.Limit = time.Millisecond, 0, patience
	}))
	set(t, reg, settings...)
	interceptors, err := resilientgrpc.NewClientInterceptors(reg, o)
	require.NoError(t, err)
	return &guarded{ClientInterceptors: interceptors, reg: reg}
}

// safe names the group "svc" and marks every method as idempotent.
var safe = resilientgrpc.Options{Name: "svc", Idempotent: []string{everyMethod}}

// reads is the same with every method read-only.
var reads = resilientgrpc.Options{Name: "svc", ReadOnly: []string{everyMethod}}

func (s *service) protected(t *testing.T, o resilientgrpc.Options, settings ...string) *guarded {
	g := intercept(t, o, settings...)
	g.conn = s.dial(t, g.DialOptions()...)
	g.TestServiceClient = pb.NewTestServiceClient(g.conn)
	return g
}

func (g *guarded) stats(method string) *command.Stats {
	return new(command.Must(g.reg.Stats("svc" + method)))
}

func set(t *testing.T, reg *command.Registry, settings ...string) {
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, reg.Set("*", map[string]string{key: value}))
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, time.Millisecond)
}
