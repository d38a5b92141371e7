package sdktest

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/resilient/resilient/command"
)

// TestMain leads net/http's default transport, which both clients copy, to the
// hosts in memory and to loopback. No test can reach anything else.
func TestMain(m *testing.M) {
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	stock := http.DefaultTransport.(*http.Transport)
	stock.Proxy, stock.DialContext, stock.TLSClientConfig = nil, dial, &tls.Config{RootCAs: roots}
	stock.CloseIdleConnections() // it sets itself up, which must happen outside any bubble
	debug.SetGCPercent(400)      // the SDKs make much garbage, and little lives
	os.Exit(m.Run())
}

// certificate is good for every host in memory, in virtual time too.
var certificate = func() tls.Certificate {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{DNSNames: []string{"*.sdk.test"}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().Add(24 * time.Hour)}
	der := command.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: command.Must(x509.ParseCertificate(der))}
}()

var (
	hosts     sync.Map // from a name to its *host
	hostCount atomic.Int64
	discard   = log.New(io.Discard, "", 0)
)

// host is an address in memory.
type host struct {
	listener
	name     string
	refusing atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func newHost(t *testing.T) *host {
	h := &host{name: fmt.Sprintf("host%d.sdk.test", hostCount.Add(1))}
	h.dialed, h.closed = make(chan net.Conn), make(chan struct{})
	hosts.Store(h.name, h)
	t.Cleanup(func() {
		hosts.Delete(h.name)
		h.Close()
		h.disconnect()
	})
	return h
}

// disconnect breaks the connections that are open.
func (h *host) disconnect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.conns {
		conn.Close()
	}
	h.conns = nil
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	name, _, _ := net.SplitHostPort(address)
	if name == "127.0.0.1" {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	found, _ := hosts.Load(name)
	h, known := found.(*host)
	if !known || h.refusing.Load() {
		time.Sleep(time.Millisecond) // a round trip
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	client, server := newConns()
	select {
	case h.dialed <- server:
	case <-h.closed:
		return nil, errors.Join(net.ErrClosed, client.Close(), server.Close())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns = append(h.conns, server, client)
	return client, nil
}

// serve starts a server on h, with HTTP/2 and TLS or with plain HTTP/1.1, and returns its URL.
func (h *host) serve(t *testing.T, http2 bool, handler http.Handler) string {
	server := &http.Server{Handler: handler, ErrorLog: discard, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	t.Cleanup(func() {
		server.Close()
		h.disconnect()
		time.Sleep(time.Hour) // handlers finish their sleep
	})
	if http2 {
		go func() { _ = server.ServeTLS(h, "", "") }()
		return "https://" + h.name
	}
	go func() { _ = server.Serve(h) }()
	return "http://" + h.name
}
