package sdktest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"
)

// conn is one end of a connection in memory. It reads from a net.Pipe, whose
// deadlines are exact, as net/http's server needs them. Unlike on a bare pipe, a
// few writes need not wait for the reader, as TLS and HTTP/2 expect.
type conn struct {
	net.Conn
	writes         chan []byte
	closed, broken chan struct{}
	close          func()
}

func newConns() (a, b *conn) {
	aReads, toA := net.Pipe()
	bReads, toB := net.Pipe()
	return newConn(aReads, toB), newConn(bReads, toA)
}

func newConn(in, out net.Conn) *conn {
	c := &conn{Conn: in, writes: make(chan []byte, 8), closed: make(chan struct{}), broken: make(chan struct{})}
	c.close = sync.OnceFunc(func() { close(c.closed) })
	go c.deliver(out)
	return c
}

// deliver passes the writes on, until c is closed and none is left, or the other end is closed.
func (c *conn) deliver(out net.Conn) {
	defer close(c.broken)
	defer out.Close()
	for {
		select {
		case data := <-c.writes:
			if _, err := out.Write(data); err != nil {
				return
			}
		case <-c.closed:
			if len(c.writes) == 0 {
				return
			}
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	select {
	case c.writes <- bytes.Clone(p):
		return len(p), nil
	case <-c.closed:
	case <-c.broken:
	}
	return 0, io.ErrClosedPipe
}

func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) Close() error {
	c.close()
	return c.Conn.Close()
}

// listener accepts the connections that are sent to it.
type listener struct {
	dialed chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.dialed:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }
