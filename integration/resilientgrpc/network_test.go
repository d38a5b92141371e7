package resilientgrpc_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/test/bufconn"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

// network joins a real client to a real server in memory, where synctest's clock
// can run. It can refuse connections, and make them go silent.
type network struct {
	listener *bufconn.Listener
	down     atomic.Bool
	dialing  chan struct{} // one dial at a time: two at once can crash Go's race detector in a bubble

	mu    sync.Mutex
	wires map[string][]*wire // by the address that was dialed
	gone  sync.Map           // the addresses at which nothing answers
}

// wire is a connection that loses all data in both directions once it is silent.
type wire struct {
	net.Conn
	address string
	silent  atomic.Bool
}

func (w *wire) RemoteAddr() net.Addr { return &net.UnixAddr{Name: w.address} }

func (w *wire) Write(p []byte) (int, error) {
	if w.silent.Load() {
		return len(p), nil
	}
	return w.Conn.Write(p)
}

func (w *wire) Read(p []byte) (int, error) {
	for {
		n, err := w.Conn.Read(p)
		if err != nil || !w.silent.Load() {
			return n, err
		}
	}
}

func (s *service) inMemory(t *testing.T, opts ...grpc.ServerOption) *network {
	n := &network{listener: bufconn.Listen(1 << 20), dialing: make(chan struct{}, 1), wires: map[string][]*wire{}}
	s.server = grpc.NewServer(append(opts, grpc.WaitForHandlers(true))...)
	pb.RegisterTestServiceServer(s.server, s)
	go func() { _ = s.server.Serve(n.listener) }()
	t.Cleanup(s.server.Stop)
	return n
}

func (n *network) dial(ctx context.Context, address string) (net.Conn, error) {
	if n.down.Load() {
		return nil, errors.New("connection refused")
	}
	if _, gone := n.gone.Load(address); gone {
		return nil, hang(ctx)
	}
	n.dialing <- struct{}{}
	conn, err := n.listener.DialContext(ctx)
	<-n.dialing
	if err != nil {
		return nil, err
	}
	w := &wire{Conn: conn, address: address}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.wires[address] = append(n.wires[address], w)
	return w, nil
}

func (n *network) dialed(address string) []*wire {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.wires[address]
}

// vanish makes address answer nothing, on the connections that it has or to a dial.
func (n *network) vanish(address string) {
	n.gone.Store(address, true)
	for _, w := range n.dialed(address) {
		w.silent.Store(true)
	}
}

// protected returns a client of the address "server" with the default settings.
func (n *network) protected(t *testing.T, o resilientgrpc.Options, settings ...string) *guarded {
	g := &guarded{reg: command.NewRegistry()}
	set(t, g.reg, settings...)
	g.ClientInterceptors = command.Must(resilientgrpc.NewClientInterceptors(g.reg, o))
	n.connect(t, g, "passthrough:///server", g.DialOptions()...)
	return g
}

func (n *network) connect(t *testing.T, g *guarded, target string, opts ...grpc.DialOption) {
	conn, err := grpc.NewClient(target, append(opts, grpc.WithContextDialer(n.dial), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	g.conn, g.TestServiceClient = conn, pb.NewTestServiceClient(conn)
}

func succeed(context.Context, *request, int64) (*reply, error) { return &reply{}, nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
