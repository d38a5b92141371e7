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

// defaultPool is a copy of the stock transport that suits a busy client. It is
// made on first use, so that it has the changes which a program makes to the
// stock transport as it starts.
type defaultPool struct {
	once      sync.Once
	transport *http.Transport
}

// get returns the copy, or http.DefaultTransport if the program has replaced that.
func (p *defaultPool) get() http.RoundTripper {
	current, ok := http.DefaultTransport.(*http.Transport)
	if !ok || current != stock {
		return http.DefaultTransport
	}
	p.once.Do(func() { p.transport = tuned(stock) })
	return p.transport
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
	return t.pool.get()
}

// CloseIdleConnections closes those of the base transports that have any.
func (t *Transport) CloseIdleConnections() {
	bases := []http.RoundTripper{t.options.Base}
	if t.options.Base == nil {
		bases[0] = t.pool.get()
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
