package resilientgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

// connect starts server on loopback, with a service that implements no method.
func connect(server *grpc.Server, opts ...grpc.DialOption) *grpc.ClientConn {
	pb.RegisterTestServiceServer(server, pb.UnimplementedTestServiceServer{})
	listener := command.Must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	return command.Must(grpc.NewClient(listener.Addr().String(), append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
}

func ExampleNewClientInterceptors() {
	reg := command.NewRegistry()
	guard, err := resilientgrpc.NewClientInterceptors(reg, resilientgrpc.Options{
		Name:       "users",
		Idempotent: []string{pb.TestService_UnaryCall_FullMethodName},
	})
	if err != nil {
		panic(err)
	}
	server := grpc.NewServer()
	defer server.Stop()
	conn := connect(server, guard.DialOptions()...)
	defer conn.Close()

	if err := reg.Set("*", map[string]string{"circuit.mode": "force_open"}); err != nil {
		panic(err)
	}
	_, err = pb.NewTestServiceClient(conn).UnaryCall(context.Background(), &pb.SimpleRequest{})
	fmt.Println(status.Code(err), errors.Is(err, circuit.ErrOpen), reg.Names())
	// Output: Unavailable true [users/grpc.testing.TestService/UnaryCall]
}

func ExampleNewServerInterceptors() {
	reg := command.NewRegistry()
	shedder, err := resilientgrpc.NewServerInterceptors(reg, resilientgrpc.ServerOptions{
		Name: "server",
		Priority: func(ctx context.Context, method string) bulkhead.Priority {
			if method == "/acme.Users/Export" {
				return bulkhead.Low
			}
			return resilientgrpc.PriorityOf(ctx, method)
		},
	})
	if err != nil {
		panic(err)
	}
	server := grpc.NewServer(shedder.ServerOptions()...)
	defer server.Stop()
	conn := connect(server)
	defer conn.Close()

	if err := reg.Set("server", map[string]string{"circuit.mode": "force_open"}); err != nil {
		panic(err)
	}
	_, err = pb.NewTestServiceClient(conn).UnaryCall(context.Background(), &pb.SimpleRequest{})
	fmt.Println(err)
	// Output: rpc error: code = Unavailable desc = the server is shedding load
}

func ExampleOptions_fallback() {
	reg := command.NewRegistry()
	guard := command.Must(resilientgrpc.NewClientInterceptors(reg, resilientgrpc.Options{
		Fallback: func(_ context.Context, _ string, _, reply any, cause error) error {
			user, ok := reply.(*pb.SimpleResponse)
			if !ok {
				return cause
			}
			user.Username = "guest"
			return nil
		},
	}))
	server := grpc.NewServer()
	defer server.Stop()
	conn := connect(server, guard.DialOptions()...)
	defer conn.Close()

	if err := reg.Set("*", map[string]string{"circuit.mode": "force_open"}); err != nil {
		panic(err)
	}
	user, err := pb.NewTestServiceClient(conn).UnaryCall(context.Background(), &pb.SimpleRequest{})
	fmt.Println(user.GetUsername(), err)
	// Output: guest <nil>
}
