package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/resilient/resilient/internal/guard"
)

// A response that nobody will read is drained within these limits, so that its
// connection can be used again.
const (
	drainBytes = 64 << 10
	drainTime  = 50 * time.Millisecond
)

// adopt ties the attempt's context to the life of resp's body.
func (r *reply) adopt(resp *http.Response) {
	r.resp, r.body.ReadCloser = resp, resp.Body
	if resp.Body == nil || resp.Body == http.NoBody {
		r.body.cancel()
	} else if conn, ok := resp.Body.(io.Writer); ok {
		resp.Body = &upgradedBody{Reader: resp.Body, Writer: conn, Closer: &r.body}
	} else {
		resp.Body = &r.body
	}
}

// discard disposes of a response that the caller will not get.
func (r *reply) discard() {
	defer r.body.cancel()
	resp := r.resp
	if resp.Body == nil || resp.Body == http.NoBody {
		return
	}
	if resp.ProtoMajor < 2 && !resp.Close && resp.ContentLength <= drainBytes && resp.StatusCode != http.StatusSwitchingProtocols {
		timer := time.AfterFunc(drainTime, func() {
			r.body.cancel()
			guard.Contain("closing a response's body", func() { _ = resp.Body.Close() })
		})
		if _, _ = io.CopyN(io.Discard, resp.Body, drainBytes+1); !timer.Stop() {
			return
		}
	}
	_ = resp.Body.Close()
}

// responseBody releases its request's context once it is closed or read to the end.
type responseBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.cancel()
	}
	return n, err
}

func (b *responseBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// upgradedBody is the connection of a 101 response.
type upgradedBody struct {
	io.Reader
	io.Writer
	io.Closer
}

// CloseWrite lets httputil.ReverseProxy pass a half-close on.
func (b *upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
