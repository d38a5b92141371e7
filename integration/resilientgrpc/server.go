package resilientgrpc

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/internal/adapter"
)

// ServerOptions describe [ServerInterceptors]. Only Name is required.
type ServerOptions struct {
	// Name is the command's name in settings, statistics and events. Streams have
	// permits of their own, under Name + ".streams".
	Name string
	// Settings changes the defaults, as Spec.Settings does. The timeout and the
	// circuit start off, which leaves the bulkhead.
	Settings func(*config.Settings)
	// NameFunc names the command for a call; "" stands for Name, as does a name
	// that the registry refuses or that comes after the first 1,000. Return one of a
	// few fixed names. One that the registry already has keeps its settings, and a
	// new one gets Settings.
	NameFunc func(ctx context.Context, method string) string
	// Priority says who is shed first. By default it is that of the call's context.
	// Set it to [PriorityOf] to trust the priority that clients send.
	Priority func(ctx context.Context, method string) bulkhead.Priority
	// Classify says what a handler's error means. Defaults to the package's [Classify].
	Classify func(error) command.Class
}

// ServerInterceptors shed the load that a server cannot carry, with Unavailable.
// Whatever the settings, a handler runs at most once for a call, on the call's
// goroutine, and its result or panic passes through untouched.
type ServerInterceptors struct {
	options ServerOptions
	gate    *adapter.Gate
}

// NewServerInterceptors adds the command that o names to reg.
func NewServerInterceptors(reg *command.Registry, o ServerOptions) (*ServerInterceptors, error) {
	if o.Classify == nil {
		o.Classify = Classify
	}
	gate, err := adapter.NewGate(reg, o.Name, o.Settings, o.Classify)
	if err != nil {
		return nil, fmt.Errorf("resilientgrpc: %w", err)
	}
	return &ServerInterceptors{options: o, gate: gate}, nil
}

// ServerOptions returns the options that add both interceptors to a server.
func (s *ServerInterceptors) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.Unary), grpc.ChainStreamInterceptor(s.Stream)}
}

// Unary is a grpc.UnaryServerInterceptor.
func (s *ServerInterceptors) Unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if isHealthCheck(info.FullMethod) {
		return handler(ctx, req)
	}
	var result struct {
		handled bool
		reply   any
		err     error
	}
	err := s.serve(ctx, info.FullMethod, false, func(ctx context.Context) error {
		result.handled = true
		result.reply, result.err = handler(ctx, req)
		return result.err
	})
	if !result.handled {
		return nil, shed(ctx, err)
	}
	return result.reply, result.err
}

// Stream is a grpc.StreamServerInterceptor. A stream holds its permit until its
// handler returns.
func (s *ServerInterceptors) Stream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if isHealthCheck(info.FullMethod) {
		return handler(srv, ss)
	}
	inner := &serverStream{ServerStream: ss}
	var result error
	err := s.serve(ss.Context(), info.FullMethod, true, func(ctx context.Context) error {
		inner.ctx = ctx
		result = handler(srv, inner)
		return result
	})
	if inner.ctx == nil {
		return shed(ss.Context(), err)
	}
	return result
}

func (s *ServerInterceptors) serve(ctx context.Context, method string, stream bool, handle func(context.Context) error) error {
	var name string
	if s.options.NameFunc != nil {
		name = s.options.NameFunc(ctx, method)
	}
	if s.options.Priority != nil {
		ctx = bulkhead.WithPriority(ctx, s.options.Priority(ctx, method))
	}
	return s.gate.Serve(dropSentPriority(ctx), name, stream, handle)
}

// shed returns the status of a call that never reached its handler. The client
// learns when to try again, and nothing of the server's inner workings.
func shed(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return &statusError{status.FromContextError(ctx.Err()), cause}
	}
	if wait, ok := adapter.RetryAfter(cause); ok {
		// It fails only where ctx is not a server's, and so has no client to tell.
		_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackKey, strconv.FormatInt(wait.Milliseconds()+1, 10)))
	}
	return &statusError{status.New(codes.Unavailable, "the server is shedding load"), cause}
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *serverStream) Context() context.Context { return s.ctx }
