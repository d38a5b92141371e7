package adapters

import (
	"cmp"
	"context"
	"errors"
	"net"
	"testing"

	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/test/bufconn"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

const method = pb.TestService_UnaryCall_FullMethodName

func invoke(ctx context.Context, _ string, _, reply any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
	reply.(*pb.SimpleResponse).Username = "name"
	return exchange(ctx)
}

// ready returns a connection that is ready, as calls find it, though none uses it.
func ready(b *testing.B) *grpc.ClientConn {
	listener, server := bufconn.Listen(1<<10), grpc.NewServer()
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(server.Stop)
	conn := command.Must(grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
	b.Cleanup(func() { conn.Close() })
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		conn.WaitForStateChange(b.Context(), state)
	}
	return conn
}

// BenchmarkGRPC measures a read, which may be raced, and a write, which may not.
func BenchmarkGRPC(b *testing.B) {
	conn := ready(b)
	run := func(name string, intercept grpc.UnaryClientInterceptor) {
		b.Run(name, func(b *testing.B) {
			measure(b, func(ctx context.Context) func() error {
				req := new(pb.SimpleRequest)
				return func() error {
					reply := new(pb.SimpleResponse)
					if err := intercept(ctx, method, req, reply, conn, invoke, grpc.StaticMethod()); err != nil || reply.GetUsername() == "name" {
						return err
					}
					return errors.New("the reply is empty")
				}
			})
		})
	}
	ours := func(settings func(*config.Settings), reads ...string) grpc.UnaryClientInterceptor {
		return command.Must(resilientgrpc.NewClientInterceptors(command.NewRegistry(), resilientgrpc.Options{
			Name: "bench", ReadOnly: reads, Settings: settings,
		})).Unary
	}
	run("bare", func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return next(ctx, method, req, reply, cc, opts...)
	})
	run("default", ours(nil, method))
	run("write", ours(nil))
	run("inline", ours(inline, method))
	run("failsafe", failsafegrpc.NewUnaryClientInterceptor(policies(failsafegrpc.NewRetryPolicyBuilder[*pb.SimpleResponse]().Build())...))
}

// endless is a stream that always has a message, and takes any.
type endless struct{ grpc.ClientStream }

func (endless) SendMsg(any) error { return nil }
func (endless) RecvMsg(any) error { return nil }

// BenchmarkStreamMessage measures what is added to sending and receiving one message.
func BenchmarkStreamMessage(b *testing.B) {
	guard := command.Must(resilientgrpc.NewClientInterceptors(command.NewRegistry(), resilientgrpc.Options{Idempotent: []string{method}}))
	stream := command.Must(guard.Stream(b.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, nil, method,
		func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
			return endless{}, nil
		}))
	req, reply := new(pb.SimpleRequest), new(pb.SimpleResponse)
	b.ReportAllocs()
	for b.Loop() {
		if err := cmp.Or(stream.SendMsg(req), stream.RecvMsg(reply)); err != nil {
			b.Fatal(err)
		}
	}
}
