package resilientgrpc_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/retrypolicy"
)

var errBusy = status.Error(codes.Unavailable, "busy")

// declareShop registers a service the way generated code does.
var declareShop = sync.OnceValue(func() error {
	var file descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(`name: "shop.proto" package: "shop" message_type {name: "M"} service {
		name: "Shop"
		method {name: "Look" input_type: "M" output_type: "M" options {idempotency_level: NO_SIDE_EFFECTS}}
		method {name: "Put" input_type: "M" output_type: "M" options {idempotency_level: IDEMPOTENT}}
		method {name: "Pay" input_type: "M" output_type: "M"}
		method {name: "Search" input_type: "M" output_type: "M"}
	}`), &file); err != nil {
		return err
	}
	return protoregistry.GlobalFiles.RegisterFile(command.Must(protodesc.NewFile(&file, nil)))
})

func TestOnlyMarkedOrDeclaredMethodsAreRetried(t *testing.T) {
	require.NoError(t, declareShop())
	s := new(service)
	s.start(t, grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { s.hits.Add(1); return errBusy }))
	c := s.protected(t, resilientgrpc.Options{Idempotent: []string{"/shop.Shop/Search", "/shop.Stock/*"}})
	for method, attempts := range map[string]int{
		"/shop.Shop/Look": 3, "/shop.Shop/Put": 3, "/shop.Shop/Search": 3, "/shop.Stock/Count": 3,
		"/shop.Shop/Pay": 1, "/shop.Shop/SearchAndPay": 1, "/shop.Stockroom/Take": 1,
	} {
		s.hits.Store(0)
		err := c.conn.Invoke(t.Context(), method, &request{}, &reply{})
		assert.Equal(t, codes.Unavailable, status.Code(err), method)
		assert.EqualValues(t, attempts, s.hits.Load(), method)
		assert.Equal(t, s.addr, command.Must(c.reg.Stats(s.addr+method)).Group)
	}
}

func TestWhatEachCodeMeans(t *testing.T) {
	failures := map[codes.Code]bool{
		codes.Unavailable: true, codes.DeadlineExceeded: true, codes.Internal: true, codes.Unknown: true, codes.DataLoss: true,
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		sent := command.Must(status.New(code, "reason").WithDetails(&reply{Username: "detail"}))
		s := failing(t, sent.Err())
		c := s.protected(t, safe, "circuit.min_calls=1", "circuit.mode=observe")
		_, err := c.UnaryCall(t.Context(), &request{})
		assert.True(t, proto.Equal(sent.Proto(), status.Convert(err).Proto()), err)
		assert.Equal(t, failures[code], c.stats(unaryMethod).Circuit == circuit.Open, code)
		assert.False(t, retrypolicy.IsPermanent(err), "a mark of ours must not steer the caller's own retries")
		if code == codes.Unavailable {
			assert.EqualValues(t, 3, s.hits.Load())
			require.ErrorIs(t, err, retrypolicy.ErrExhausted)
		} else {
			assert.EqualValues(t, 1, s.hits.Load(), code)
		}
	}
}

func TestOwnRuleDecides(t *testing.T) {
	s, o := failing(t, errBusy), safe
	o.Classify = func(error) command.Class { return command.Answer }
	c := s.protected(t, o)
	_, err := c.UnaryCall(t.Context(), &request{})
	require.ErrorIs(t, err, errBusy)
	assert.EqualValues(t, 1, s.hits.Load())
	assert.EqualValues(t, 1, c.stats(unaryMethod).Succeeded)
}

func TestOversizedMessageGetsOneAttempt(t *testing.T) {
	big := &pb.Payload{Body: make([]byte, 2000)}
	s := (&service{unary: func(context.Context, *request, int64) (*reply, error) { return &reply{Payload: big}, nil }}).
		start(t, grpc.MaxRecvMsgSize(1000))
	c := s.protected(t, safe, "circuit.min_calls=1")
	for _, call := range []func() (*reply, error){
		func() (*reply, error) { return c.UnaryCall(t.Context(), &request{Payload: big}) },
		func() (*reply, error) {
			return c.UnaryCall(t.Context(), &request{Payload: big}, grpc.MaxCallSendMsgSize(1000))
		},
		func() (*reply, error) { return c.UnaryCall(t.Context(), &request{}, grpc.MaxCallRecvMsgSize(1000)) },
	} {
		_, err := call()
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	}
	assert.EqualValues(t, 3, c.stats(unaryMethod).Latency.Count())
	assert.Zero(t, c.stats(unaryMethod).Count(events.Retrying))
	assert.Equal(t, circuit.Closed, c.stats(unaryMethod).Circuit)
}

func TestMethodsOfATargetShareACircuitThatSparesOtherTargetsAndHealthChecks(t *testing.T) {
	for _, name := range []string{"", "svc"} {
		dead, live := failing(t, errBusy), failing(t, status.Error(codes.NotFound, "none"))
		c := dead.protected(t, resilientgrpc.Options{Name: name}, "circuit.min_calls=1", "circuit.open_for=1h")
		_, err := c.UnaryCall(t.Context(), &request{})
		require.ErrorIs(t, err, errBusy)

		_, unaryErr := c.CacheableUnaryCall(t.Context(), &request{})
		_, streamErr := c.FullDuplexCall(t.Context())
		for _, err := range []error{unaryErr, streamErr} {
			require.ErrorIs(t, err, circuit.ErrOpen)
			require.Implements(t, (*interface{ GRPCStatus() *status.Status })(nil), err)
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.True(t, command.NotRun(err))
		}

		_, err = pb.NewTestServiceClient(live.dial(t, c.DialOptions()...)).UnaryCall(t.Context(), &request{})
		assert.Equal(t, codes.NotFound, status.Code(err))

		checkHealth(t, c.conn)
		assert.NotContains(t, fmt.Sprint(c.reg.Names()), "Health")
	}
}

func checkHealth(t *testing.T, conn *grpc.ClientConn) {
	_, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = command.Must(healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{})).Recv()
	require.NoError(t, err)
}

func TestNamesHoldNoSecretOfTheTarget(t *testing.T) {
	for target, want := range map[string]string{
		"passthrough://user:secret@registry.test/users?token=secret": "passthrough://registry.test/users",
		"passthrough:///@users": "passthrough:///@users",
	} {
		conn := command.Must(grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))) // never connected
		defer conn.Close()
		invoker := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }
		unnamed, named := intercept(t, resilientgrpc.Options{}), intercept(t, safe)
		require.NoError(t, unnamed.Unary(t.Context(), unaryMethod, &request{}, &reply{}, conn, invoker))
		require.NoError(t, named.Unary(t.Context(), unaryMethod, &request{}, &reply{}, conn, invoker))
		assert.Equal(t, []string{want + unaryMethod}, unnamed.reg.Names())
		assert.Equal(t, want, named.stats(unaryMethod).Partitions[0].Name)
	}
}

func TestDeclaredMethodKeepsItsSettings(t *testing.T) {
	s := failing(t, errBusy)
	c := s.protected(t, safe)
	require.NoError(t, c.reg.Declare("svc"+unaryMethod, func(s *config.Settings) { s.Retry.Enabled, s.Retry.MaxAttempts = true, 5 }))
	_, err := c.UnaryCall(t.Context(), &request{})
	require.ErrorIs(t, err, errBusy)
	assert.EqualValues(t, 5, s.hits.Load())
}

func TestPanicInAnInnerInterceptorIsInternal(t *testing.T) {
	err := intercept(t, safe).Unary(t.Context(), unaryMethod, &request{}, &reply{}, nil,
		func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { panic("broken") })
	var panicked *command.PanicError
	require.ErrorAs(t, err, &panicked)
	assert.Equal(t, codes.Internal, status.Code(err))
}

func TestOptionsAreChecked(t *testing.T) {
	reg := command.NewRegistry()
	for want, o := range map[string]resilientgrpc.Options{
		`"Get"`:          {Idempotent: []string{"Get"}},
		`"/a.B/Get*"`:    {Idempotent: []string{"/a.B/Get*"}},
		"bulkhead.limit": {Settings: func(s *config.Settings) { s.Bulkhead.Limit = -1 }},
		"every command":  {Name: "*"},
	} {
		_, err := resilientgrpc.NewClientInterceptors(reg, o)
		require.ErrorContains(t, err, want)
	}
	_, err := resilientgrpc.NewClientInterceptors(nil, resilientgrpc.Options{})
	require.ErrorContains(t, err, "registry is nil")
	_, err = resilientgrpc.NewServerInterceptors(reg, resilientgrpc.ServerOptions{})
	require.ErrorContains(t, err, "name is empty")
}
