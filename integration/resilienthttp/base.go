package resilienthttp

import (
	"net/http"
	"sync"
	"time"
)

const (
	// maxIdleConns is room for the connections of a burst, on one host or on many.
	maxIdleConns = 1024
	// An HTTP/2 connection that has been quiet for pingAfter gets a ping, and is
	// closed if that has no answer within pingTimeout.
	pingAfter   = 15 * time.Second
	pingTimeout = 10 * time.Second
)

// stock is net/http's own default transport, by which a replacement is known.
var stock, _ = http.DefaultTransport.(*http.Transport)

// defaultPool has copies of the stock transport that suit a busy client. They are
// made on first use, so that they have the changes which a program makes to the
// stock transport as it starts.
type defaultPool struct {
	once   sync.Once
	pinged *http.Transport
	grpc   *http.Transport // a gRPC server hangs up on a client that pings it so often
}

// get returns a copy, or http.DefaultTransport if the program has replaced that.
func (p *defaultPool) get(grpc bool) http.RoundTripper {
	current, ok := http.DefaultTransport.(*http.Transport)
	if !ok || current != stock {
		return http.DefaultTransport
	}
	p.once.Do(func() { p.pinged, p.grpc = withPings(tuned(stock)), tuned(stock) })
	if grpc {
		return p.grpc
	}
	return p.pinged
}

// tuned returns a copy of t in which only values that nobody chose are changed.
func tuned(t *http.Transport) *http.Transport {
	const stockIdleConns = 100
	t = t.Clone()
	if t.MaxIdleConnsPerHost == 0 {
		t.MaxIdleConnsPerHost = maxIdleConns
		if t.MaxIdleConns == stockIdleConns {
			t.MaxIdleConns = maxIdleConns
		}
	}
	return t
}

func withPings(t *http.Transport) *http.Transport {
	if t.HTTP2 == nil {
		t.HTTP2 = new(http.HTTP2Config)
	}
	if t.HTTP2.SendPingTimeout == 0 && t.HTTP2.PingTimeout == 0 {
		t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = pingAfter, pingTimeout
	}
	return t
}

// baseFor returns the transport that sends r.
func (t *Transport) baseFor(r *reply) http.RoundTripper {
	switch {
	case r.endpoint != nil && r.endpoint.Base != nil:
		return r.endpoint.Base
	case t.options.Base != nil:
		return t.options.Base
	case r.url.Scheme != "http" && r.url.Scheme != "https": // a copy lacks what RegisterProtocol added
		return http.DefaultTransport
	}
	return t.pool.get(isGRPC(firstValue(r.sent.Header, "Content-Type")))
}

// CloseIdleConnections closes those of the base transports that have any.
func (t *Transport) CloseIdleConnections() {
	bases := []http.RoundTripper{t.options.Base}
	if t.options.Base == nil {
		bases = []http.RoundTripper{t.pool.get(false), t.pool.get(true)}
	}
	for _, e := range t.options.Endpoints {
		bases = append(bases, e.Base)
	}
	for _, base := range bases {
		if pool, ok := base.(interface{ CloseIdleConnections() }); ok {
			pool.CloseIdleConnections()
		}
	}
}
