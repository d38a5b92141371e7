package resilienthttp_test

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pipes is a real server and its connections, in memory and so on the fake clock.
type pipes struct {
	network
	accepted chan net.Conn
	closed   chan struct{}
	pings    atomic.Int64
}

func (p *pipes) Addr() net.Addr { return new(net.TCPAddr) }

func (p *pipes) Close() error {
	close(p.closed)
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// pingCounter counts the pings of HTTP/2 that are written to it.
type pingCounter struct {
	net.Conn
	pings *atomic.Int64
}

func (c pingCounter) Write(p []byte) (int, error) {
	c.pings.Add(int64(bytes.Count(p, []byte{0, 0, 8, 6, 0, 0, 0, 0, 0})))
	return c.Conn.Write(p)
}

// overPipes serves h, and returns a client with no setting changed. Its base is the
// default, or else a wrapped transport with no pings.
func overPipes(t *testing.T, h2, byDefault bool, h http.HandlerFunc) (*client, *pipes) {
	p := &pipes{accepted: make(chan net.Conn), closed: make(chan struct{})}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!h2)
	protocols.SetUnencryptedHTTP2(h2)
	server := &http.Server{Handler: h, Protocols: protocols, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(p) //nolint:errcheck // it ends with the test
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		p.accepted <- far
		w := &wire{Conn: pingCounter{near, &p.pings}}
		w.closed, w.close = context.WithCancel(context.Background())
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conns = append(p.conns, w)
		return w, nil
	}
	t.Cleanup(func() {
		server.Close()
		p.each(func(w *wire) { w.Close() })
		time.Sleep(time.Minute)
	})
	if !byDefault {
		return untuned(t, struct{ http.RoundTripper }{&http.Transport{DialContext: dial, Protocols: protocols, MaxIdleConnsPerHost: 100}}), p
	}
	stock := http.DefaultTransport.(*http.Transport)
	stock.CloseIdleConnections() // which settles its own protocols first
	oldDial, oldProxy := stock.DialContext, stock.Proxy
	t.Cleanup(func() { stock.DialContext, stock.Proxy, stock.Protocols = oldDial, oldProxy, nil })
	stock.DialContext, stock.Proxy, stock.Protocols = dial, nil, protocols
	return untuned(t, nil), p
}

func quick(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Millisecond) }

func TestSilentConnectionsAreReplacedWithin30SecondsThoughNothingTimesOut(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, byDefault := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				c, p := overPipes(t, h2, byDefault, quick)
				c.burst("http://memory.test", 60)
				p.each(func(w *wire) { w.dead.Store(true) })
				ctx, cancel := context.WithCancel(t.Context())
				var calls sync.WaitGroup
				for second := range 40 {
					calls.Go(func() {
						_, _, err := fetch(c, request(t, http.MethodPost, nowhere, nil).WithContext(ctx))
						assert.True(t, err == nil || second < 15, "after %d s: %v", second, err)
					})
					time.Sleep(time.Second)
				}
				cancel()
				calls.Wait()
			})
		}
	})
}

func TestLoneReadLeavesASilentConnection(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, history := range []int{1, 200} {
			synctest.Test(t, func(t *testing.T) {
				c, p := overPipes(t, h2, false, quick)
				c.burst("http://memory.test", 10)
				for range history {
					c.expect(get(t, nowhere), 200)
				}
				time.Sleep(time.Minute)
				p.each(func(w *wire) { w.dead.Store(true) })
				began := time.Now()
				c.expect(within(t, get(t, nowhere), time.Hour), 200)
				t.Log(history, time.Since(began))
				assert.LessOrEqual(t, time.Since(began), 30*time.Second)
			})
		}
	})
}

func TestLoneWriteOnASilentHTTP2ConnectionFailsWithin30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := overPipes(t, true, true, quick)
		c.expect(get(t, nowhere), 200)
		p.each(func(w *wire) { w.dead.Store(true) })
		began := time.Now()
		require.Error(t, c.fails(request(t, http.MethodPost, nowhere, nil)))
		assert.Less(t, time.Since(began), 30*time.Second)
		c.expect(request(t, http.MethodPost, nowhere, nil), 200)
	})
}

func TestQuietStreamOfGRPCIsNeitherPingedNorCut(t *testing.T) {
	for contentType, pinged := range map[string]bool{"application/grpc": false, "application/connect+proto": true} {
		synctest.Test(t, func(t *testing.T) {
			c, p := overPipes(t, true, true, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", contentType)
				flush(w, "")
				time.Sleep(time.Hour)
				flush(w, frame(0, "late"))
			})
			assert.Contains(t, c.expect(with(request(t, http.MethodPost, nowhere, nil), "Content-Type", contentType), 200), "late")
			assert.Equal(t, pinged, p.pings.Load() > 0, contentType)
		})
	}
}
