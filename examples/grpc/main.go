// Command grpc calls a flaky server through protected interceptors. The server
// sheds its own excess load.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	reg := command.NewRegistry()

	shedder, err := resilientgrpc.NewServerInterceptors(reg, resilientgrpc.ServerOptions{Name: "users.server"})
	if err != nil {
		return err
	}
	server := grpc.NewServer(shedder.ServerOptions()...)
	defer server.Stop()
	pb.RegisterTestServiceServer(server, new(users))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { _ = server.Serve(listener) }()
	target, credentials := listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())

	guard, err := resilientgrpc.NewClientInterceptors(reg, resilientgrpc.Options{
		Name: "users",
		ReadOnly: []string{
			pb.TestService_CacheableUnaryCall_FullMethodName,
			pb.TestService_StreamingOutputCall_FullMethodName,
		},
	})
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(target, append(guard.DialOptions(), credentials)...)
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewTestServiceClient(conn)

	reply, err := client.CacheableUnaryCall(ctx, &pb.SimpleRequest{})
	fmt.Printf("read: %v, %s\n", status.Code(err), reply.GetUsername())
	_, err = client.UnaryCall(ctx, &pb.SimpleRequest{})
	fmt.Printf("write: %v, %s\n", status.Code(err), status.Convert(err).Message())

	// A stream is retried until its first message, and never afterwards.
	stream, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{})
	for err == nil {
		var item *pb.StreamingOutputCallResponse
		item, err = stream.Recv()
		fmt.Printf("stream: %v, %s%s\n", status.Code(err), item.GetPayload().GetBody(), status.Convert(err).Message())
	}

	if err := reg.Set("users", map[string]string{"circuit.mode": "force_open"}); err != nil {
		return err
	}
	_, err = client.UnaryCall(ctx, &pb.SimpleRequest{})
	fmt.Printf("write: %v, circuit open: %t\n", status.Code(err), errors.Is(err, circuit.ErrOpen))
	return nil
}

// users fails the first call of each method.
type users struct {
	pb.UnimplementedTestServiceServer
	reads, writes, streams atomic.Int64
}

func (u *users) CacheableUnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return flaky(u.reads.Add(1))
}

func (u *users) UnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return flaky(u.writes.Add(1))
}

func (u *users) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	user, err := flaky(u.streams.Add(1))
	if err != nil {
		return err
	}
	err = stream.Send(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: []byte(user.GetUsername())}})
	if err != nil {
		return err
	}
	return status.Error(codes.Unavailable, "cut off")
}

func flaky(attempt int64) (*pb.SimpleResponse, error) {
	text := fmt.Sprint("attempt ", attempt)
	if attempt == 1 {
		return nil, status.Error(codes.Unavailable, text)
	}
	return &pb.SimpleResponse{Username: text}, nil
}
