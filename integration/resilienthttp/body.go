package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/stream"
)

// responseBody tells its call of each read, and of how the body ends.
type responseBody struct {
	source  io.ReadCloser
	stream  *stream.Stream
	request *keptBody // which may still be on its way
	rpc     *rpcEnd
	ahead   *firstRead
	closed  atomic.Bool
	ended   atomic.Bool // a read has told the stream of its end
}

// A body's start is read aheadStep at a time. After maxAhead with no whole event, the
// caller gets the stream as it is.
const aheadStep, maxAhead = 4 << 10, 1 << 20

// firstRead is what was read before the caller got the response.
type firstRead struct {
	data []byte
	err  error
}

// readAhead reads until enough says so or the body ends, and keeps all for the caller.
func (b *responseBody) readAhead(enough func(*firstRead) bool) error {
	ahead := new(firstRead)
	b.stream.BeginRead()
	came := false
	for !came && ahead.err == nil && b.stream.Err() == nil {
		ahead.data = slices.Grow(ahead.data, aheadStep)
		n, err := b.source.Read(ahead.data[len(ahead.data):cap(ahead.data)])
		ahead.data, ahead.err = ahead.data[:len(ahead.data)+n], err
		came = enough(ahead)
	}
	b.stream.EndRead(came)
	b.ahead = ahead
	if !came && ahead.err == nil {
		return b.stream.Err()
	}
	return ahead.err
}

// awaitData waits for the first byte.
func (b *responseBody) awaitData() error {
	return b.readAhead(func(so *firstRead) bool { return len(so.data) > 0 })
}

// awaitEvent waits for the first event, and refuses a stream that has none or begins with an error.
func (b *responseBody) awaitEvent() error {
	var event firstEvent
	var wrong error
	err := b.readAhead(func(so *firstRead) (came bool) {
		came, wrong = event.find(so.data, so.err)
		return came || len(so.data) >= maxAhead
	})
	if wrong != nil {
		return stream.Refuse(command.Classified(wrong, command.Failure))
	}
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
	if b.rpc != nil {
		if failure := b.rpc.follow(p[:n], err); failure != nil {
			b.stream.Fail(command.Classified(failure, command.Failure)) // the caller's own client reports it
		}
	}
	switch {
	case err == nil || b.closed.Load(): // Close is how a caller interrupts a read
	case err != io.EOF && b.request.isBroken(): //nolint:errorlint // a wrapped one is not a clean end
		_ = b.stream.End(command.Classified(err, command.Ignore))
	default:
		err = b.stream.End(err)
		b.ended.Store(true)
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
	if !b.ended.Load() {
		defer b.stream.Close()
	}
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
