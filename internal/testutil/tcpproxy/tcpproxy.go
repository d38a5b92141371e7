// Package tcpproxy stands between a client and a server on loopback, and fails
// as a network does.
package tcpproxy

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards connections until the test ends.
type Proxy struct {
	// Addr is where clients connect.
	Addr string

	delay atomic.Int64

	mu        sync.Mutex
	target    string
	blackhole bool
	links     []*link
}

// link is one client's connection, and the one to the server that serves it.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// Start returns a proxy for the server at target.
func Start(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	p := &Proxy{Addr: listener.Addr().String(), target: target}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.serve(client)
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		for _, l := range p.links {
			l.close()
		}
	})
	return p
}

// Blackhole makes every connection silent for good: those that are open, and those
// that are made until Restore. Neither side learns that the other has closed one.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blackhole = true
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// Restore lets new connections work again.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blackhole = false
}

// Redirect sends new connections to another server, as a changed DNS record does.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// SetRoundTrip delays the data in each direction by half of d.
func (p *Proxy) SetRoundTrip(d time.Duration) { p.delay.Store(int64(d / 2)) }

// Connections returns how many have been made.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	l.silent.Store(p.blackhole)
	p.links = append(p.links, l)
	go p.forward(l, client, server)
	go p.forward(l, server, client)
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		time.Sleep(time.Duration(p.delay.Load()))
		switch silent := l.silent.Load(); {
		case err != nil && silent:
			return
		case err != nil:
			l.close()
			return
		case !silent:
			_, _ = to.Write(buffer[:n]) // the other direction's Read fails too
		}
	}
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}
