package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/stream"
)

// responseBody tells its call of each read, and of how the body ends.
type responseBody struct {
	source io.ReadCloser
	stream *stream.Stream
	loan   *loan // of the request's body, which may still be on its way
	ahead  *firstRead
	closed atomic.Bool
}

// firstRead is what was read before the caller got the response.
type firstRead struct {
	data []byte
	err  error
}

// readAhead waits for the first data, and keeps it for the caller.
func (b *responseBody) readAhead() error {
	buffer := make([]byte, 4<<10)
	b.stream.BeginRead()
	n, err := 0, error(nil)
	for n == 0 && err == nil && b.stream.Err() == nil {
		n, err = b.source.Read(buffer)
	}
	b.stream.EndRead(n > 0)
	b.ahead = &firstRead{buffer[:n], err}
	return err
}

func (b *responseBody) Read(p []byte) (n int, err error) {
	b.stream.BeginRead()
	if b.ahead == nil || b.closed.Load() {
		n, err = b.source.Read(p)
	} else {
		n, err = b.takeAhead(p)
	}
	b.stream.EndRead(n > 0)
	switch {
	case err == nil || b.closed.Load(): // Close is how a caller interrupts a read
	case err != io.EOF && b.loan.isBroken(): //nolint:errorlint // a wrapped one is not a clean end
		_ = b.stream.End(command.Classified(err, command.Ignore))
	default:
		err = b.stream.End(err)
	}
	return n, err
}

func (b *responseBody) takeAhead(p []byte) (int, error) {
	first := b.ahead
	n := copy(p, first.data)
	first.data = first.data[n:]
	if len(first.data) > 0 {
		return n, nil
	}
	b.ahead = nil
	return n, first.err
}

func (b *responseBody) Close() error {
	b.closed.Store(true)
	defer b.stream.Close()
	return b.source.Close()
}

// closeIfStalled frees a read that has passed timeout.idle. The end of the
// caller's context must leave an upgraded connection open, as net/http does.
func (b *responseBody) closeIfStalled() {
	if b.stream.Stalled(context.Cause(b.stream)) {
		_ = b.source.Close()
	}
}

// upgradedBody is the connection of a 101 response.
type upgradedBody struct {
	*responseBody
	io.Writer
}

// CloseWrite lets httputil.ReverseProxy pass a half-close on.
func (b *upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
