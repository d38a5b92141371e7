package resilienthttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/integration/internal/adapter"
)

const (
	// stuckAfter is how long one write may block before its connection counts as dead.
	stuckAfter = adapter.SilentAfter
	// staleAfter is how long a connection to a silent host may have lain idle, and still be used.
	staleAfter = time.Second
)

// connTrace follows an attempt to its connection, through whatever wraps net/http's
// transport. Only writes, bodies with no GetBody, and attempts at a silent host have one.
type connTrace struct {
	hooks httptrace.ClientTrace
	doubt adapter.Doubt
	loan  *loan // of a body with no GetBody, which net/http cannot take to a new connection

	asked, connected atomic.Bool
	dropped          atomic.Bool           // its latest connection was closed before anything was written
	sends            atomic.Int32          // how often the request was written to a connection
	unwritten        atomic.Pointer[error] // why that last failed
}

func (c *connTrace) attach(ctx context.Context) context.Context {
	c.hooks.GetConn = func(string) { c.asked.Store(true) }
	c.hooks.GotConn = func(info httptrace.GotConnInfo) {
		c.loan.reopen(ctx) // HTTP/2 closes the body as it leaves a retired connection, and sends it on the next
		c.gotConn(info)
	}
	c.hooks.WroteHeaders = func() {
		if !c.dropped.Load() {
			c.sends.Add(1)
		}
	}
	c.hooks.WroteRequest = func(info httptrace.WroteRequestInfo) {
		if info.Err != nil {
			c.unwritten.Store(new(info.Err))
		}
	}
	return httptrace.WithClientTrace(ctx, &c.hooks)
}

// unconnected reports whether the attempt ended while it waited for a connection.
func (c *connTrace) unconnected() bool { return c != nil && c.asked.Load() && !c.connected.Load() }

// cause returns why the request could not be written, if that is its own fault, and otherwise err.
// Over HTTP/1, net/http may report only that it has closed the connection.
func (c *connTrace) cause(req *http.Request, err error) error {
	if c != nil {
		if own := c.unwritten.Load(); own != nil && malformed(req, *own) {
			return *own
		}
	}
	return err
}

// wrote reports whether the request was written to a connection.
func (c *connTrace) wrote() bool { return c != nil && c.sends.Load() > 0 }

// replayed reports whether net/http itself sent the request again, as it does with
// one that has an Idempotency-Key when a reused connection breaks.
func (c *connTrace) replayed() bool { return c != nil && c.sends.Load() > 1 }

func (c *connTrace) gotConn(info httptrace.GotConnInfo) {
	c.connected.Store(true)
	c.dropped.Store(false)
	if c.doubt == adapter.NoDoubt || !info.Reused || info.Conn == nil {
		return
	}
	switch {
	case info.WasIdle && info.IdleTime >= staleAfter && c.loan == nil && !isHTTP2(info.Conn):
		// Nothing has been written, so net/http goes on to the next connection.
		c.dropped.Store(true)
		closeSocket(info.Conn)
	case c.doubt == adapter.Replace && !info.WasIdle:
		go closeIfStuck(info.Conn)
	}
}

func isHTTP2(conn net.Conn) bool {
	secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState })
	return ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}

// closeIfStuck closes an HTTP/2 connection on which a write is blocked for good.
// No request can retire such a connection, since none gets its turn. An empty
// write sends nothing, and waits only for a write that is under way.
func closeIfStuck(conn net.Conn) {
	timer := time.AfterFunc(stuckAfter, func() { closeSocket(conn) })
	defer timer.Stop()
	_, _ = conn.Write(nil)
}

// closeSocket closes conn without TLS's farewell, which a dead peer could block.
func closeSocket(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
