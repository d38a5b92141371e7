package resilientgrpc

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/resilient/resilient/integration/internal/adapter"
)

// gRPC names an attempt's server only when the attempt ends, which on a silent
// connection may be never. But it asks a connection's credentials for metadata just
// before it sends each attempt, with the server in the context. This file has
// credentials that add nothing, and only note that moment.

// wire is the context of one attempt, which learns where the attempt was sent.
type wire struct {
	context.Context
	link   *link
	server atomic.Pointer[adapter.Peer] // nil until it is sent, and without DialOptions
	sent   atomic.Int64                 // when, on the link's clock
}

type wireKey struct{}

// Value implements context.Context.
func (w *wire) Value(key any) any {
	if key == (wireKey{}) {
		return w
	}
	return w.Context.Value(key)
}

// String keeps fmt from reading the fields while they change.
func (*wire) String() string { return "resilientgrpc.attempt" }

// answered notes that the attempt's server has sent something.
func (w *wire) answered() {
	w.link.connected()
	w.excused()
}

// excused notes that the attempt's server owes no answer.
func (w *wire) excused() {
	if server := w.server.Load(); server != nil {
		server.Answered()
	}
}

// timedOut notes that the attempt has waited for its server in vain.
func (w *wire) timedOut() {
	if server := w.server.Load(); server != nil {
		server.TimedOut(w.link.now())
	}
}

// raced notes that the attempt and a second beside it have both had no answer.
func (w *wire) raced() {
	if server := w.server.Load(); server != nil {
		server.Raced(time.Duration(w.sent.Load()), w.link.now())
		w.link.nextLook.Store(0)
	}
}

// sendWatcher is a credentials.PerRPCCredentials that tells each [wire] its server.
type sendWatcher struct{}

func (sendWatcher) RequireTransportSecurity() bool { return false }

func (sendWatcher) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	w, ours := ctx.Value(wireKey{}).(*wire)
	if p, known := peer.FromContext(ctx); ours && known {
		server := w.link.servers.Of(addressOf(p.Addr))
		now := w.link.now()
		server.Sent(now) // too late for this attempt to avoid the connection
		w.sent.Store(int64(now))
		w.server.Store(server)
	}
	return nil, nil //nolint:nilnil // no metadata
}

// address is a server's address as a key. One of TCP is made with no allocation.
type address struct {
	tcp   netip.AddrPort
	other string
}

func addressOf(a net.Addr) address {
	switch a := a.(type) {
	case nil:
		return address{}
	case *net.TCPAddr:
		tcp := a.AddrPort()
		return address{tcp: netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port())}
	}
	return address{other: a.String()}
}

func (a address) String() string {
	if a.tcp.IsValid() {
		return a.tcp.String()
	}
	return a.other
}
