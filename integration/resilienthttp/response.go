package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/resilient/resilient/internal/stream"
)

// These are what timeout.idle = auto means. A body of unknown length may be a
// stream of events, in which long pauses are normal.
const (
	idleWithLength    = 30 * time.Second
	idleWithoutLength = 5 * time.Minute
)

// unreadAfter is how long a body keeps its permit if nobody starts to read it.
const unreadAfter = time.Second

// A response that nobody will read is drained within these limits, so that its
// connection can be used again.
const (
	drainBytes = 64 << 10
	drainTime  = 50 * time.Millisecond
)

// adopt makes the call last as long as resp's body.
func (r *reply) adopt(resp *http.Response) {
	r.resp = resp
	b, s := &r.body, r.body.stream
	if isEmpty(&r.sent, resp) {
		if resp.Body != nil {
			_ = resp.Body.Close()
			resp.Body = http.NoBody
		}
		s.Close()
		return
	}
	b.source, b.loan = resp.Body, r.loan
	if conn, ok := resp.Body.(io.Writer); ok {
		resp.Body = &upgradedBody{responseBody: b, Writer: conn}
		s.Open(stream.Options{})
		// net/http no longer watches the context of such a connection.
		context.AfterFunc(s, b.closeIfStalled)
		return
	}
	resp.Body = b
	o := stream.Options{Idle: idleLimit(&r.sent, resp), Unread: unreadAfter}
	if s.LimitsFirstData() && r.sent.Method != http.MethodConnect {
		o.First = b.readAhead
	}
	s.Open(o)
}

// isEmpty reports whether resp is known to have no body. HTTP/2 has its own
// stand-in for http.NoBody.
func isEmpty(req *http.Request, resp *http.Response) bool {
	return resp.Body == nil || resp.Body == http.NoBody ||
		resp.ProtoMajor == 2 && (req.Method == http.MethodHead || resp.ContentLength == 0 && len(resp.Trailer) == 0)
}

// idleLimit returns how long a read of resp's body may wait by default, or 0 if
// silence is normal.
func idleLimit(req *http.Request, resp *http.Response) time.Duration {
	switch {
	case req.Method == http.MethodConnect:
		return 0
	case resp.ContentLength >= 0:
		return idleWithLength
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "application/grpc"):
		return 0
	}
	return idleWithoutLength
}

// discard disposes of a response that the caller will not get.
func (t *Transport) discard(r *reply) {
	resp, body := r.resp, r.body.source
	if body == nil {
		return
	}
	defer r.body.stream.Close()
	if resp.ProtoMajor < 2 && !resp.Close && resp.ContentLength <= drainBytes && resp.StatusCode != http.StatusSwitchingProtocols {
		timer := time.AfterFunc(drainTime, func() {
			r.body.stream.Close()
			t.guard.Contain("closing a response's body", func() { _ = body.Close() })
		})
		_, _ = io.CopyN(io.Discard, body, drainBytes+1)
		inTime := timer.Stop()
		if !inTime {
			return
		}
	}
	_ = body.Close()
}
