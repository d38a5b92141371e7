package resilientgrpc_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

func TestTargetTooLongForANameIsStillCalled(t *testing.T) {
	s := (&service{unary: func(context.Context, *request, int64) (*reply, error) { return &reply{}, nil }}).start(t)
	members := manual.NewBuilderWithScheme("members")
	members.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: s.addr}}})
	g := intercept(t, resilientgrpc.Options{})
	conn, err := grpc.NewClient("members:///"+strings.Repeat(s.addr+",", 20),
		append(g.DialOptions(), grpc.WithResolvers(members), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	defer conn.Close()

	_, err = pb.NewTestServiceClient(conn).UnaryCall(t.Context(), &request{})
	require.NoError(t, err)
	assert.Equal(t, []string{"grpc/other"}, g.reg.Names())
}

func TestEverNewMethodsCannotFillTheRegistry(t *testing.T) {
	const most, extra = 1000, 20
	s := failing(t, status.Error(codes.Unavailable, "busy"))
	g := s.protected(t, resilientgrpc.Options{Name: "svc", Idempotent: []string{unaryMethod}})
	for i := range most + extra { // as a proxy passes on whatever its clients ask for
		err := g.conn.Invoke(t.Context(), "/any.Service/M"+strconv.Itoa(i), &request{}, &reply{})
		require.Equal(t, codes.Unimplemented, status.Code(err))
	}
	require.Equal(t, most+1, len(g.reg.Names()))
	assert.EqualValues(t, extra, command.Must(g.reg.Stats("svc/other")).Calls)

	_, _ = g.CacheableUnaryCall(t.Context(), &request{})
	assert.EqualValues(t, 1, s.hits.Swap(0), "an unmarked method is still sent once")
	_, _ = g.UnaryCall(t.Context(), &request{})
	assert.EqualValues(t, 3, s.hits.Load(), "and a marked one is still retried")
}

func TestNoCredentialOfATargetBecomesAName(t *testing.T) {
	for target, want := range map[string]string{
		"members://token@registry/users?key=secret": "members://registry/users",
		"members://me:secret@registry/users":        "members://registry/users",
		"passthrough:///me:secret@users:443":        "passthrough:///users:443",
		"me:secret@users:443":                       "users:443",
		"members:///users@west":                     "members:///users@west",
		"unix:users@1.sock":                         "unix:users@1.sock",
	} {
		g := intercept(t, resilientgrpc.Options{})
		conn := command.Must(grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))) // never connected
		require.NoError(t, g.Unary(t.Context(), unaryMethod, &request{}, &reply{}, conn,
			func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }))
		require.NoError(t, conn.Close())
		assert.Equal(t, []string{want + unaryMethod}, g.reg.Names())
	}
}
