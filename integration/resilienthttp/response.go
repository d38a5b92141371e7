package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/stream"
)

// These are what timeout.idle = auto means. A body of unknown length may be a
// stream of events, in which long pauses are normal.
const (
	idleWithLength    = 30 * time.Second
	idleWithoutLength = 5 * time.Minute
	// A caller's deadline is the limit. This one lies beyond it, and unlike none at
	// all still says that a body which never starts is its host's failure.
	idleWithDeadline = clock.Never / 2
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
	contentType := firstValue(resp.Header, "Content-Type")
	awaits := s.LimitsFirstData() && r.sent.Method != http.MethodConnect && r.sent.Method != http.MethodHead
	events := awaits && resp.StatusCode == http.StatusOK && mediaType(contentType) == eventStream && firstValue(resp.Header, "Content-Encoding") == ""
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if isEmpty(&r.sent, resp) && !events {
		_ = resp.Body.Close()
		resp.Body = http.NoBody
		s.Close()
		return
	}
	b.source, b.request = resp.Body, r.exchange.kept
	if conn, ok := resp.Body.(io.Writer); ok {
		resp.Body = &upgradedBody{responseBody: b, Writer: conn}
		s.Open(stream.Options{})
		// net/http no longer watches the context of such a connection.
		context.AfterFunc(s, b.closeIfStalled)
		return
	}
	resp.Body = b
	b.rpc = newRPCEnd(resp, contentType)
	o := stream.Options{Unread: unreadAfter, Idle: r.autoIdle()}
	if events {
		o.First = b.awaitEvent
	} else if awaits {
		o.First = b.awaitData
	}
	s.Open(o)
}

// autoIdle returns what timeout.idle = auto means for r's body. Silence is normal in
// a tunnel and in an RPC's stream, which get 0.
func (r *reply) autoIdle() time.Duration {
	_, hasDeadline := r.body.stream.Deadline()
	switch {
	case r.sent.Method == http.MethodConnect, r.resp.ContentLength < 0 && r.body.rpc != nil:
		return 0
	case hasDeadline:
		return idleWithDeadline
	case r.resp.ContentLength >= 0:
		return idleWithLength
	}
	return idleWithoutLength
}

// isEmpty reports whether nothing follows resp's headers. A length of 0 does not say
// so in HTTP/2, where trailers may still come. Its stand-in for http.NoBody is private,
// and is known by having no state.
func isEmpty(req *http.Request, resp *http.Response) bool {
	return resp.Body == http.NoBody ||
		resp.ProtoMajor == 2 && (req.Method == http.MethodHead || resp.ContentLength == 0 && reflect.TypeOf(resp.Body).Size() == 0)
}

// discard disposes of a response that the caller will not get.
func (t *Transport) discard(r *reply) {
	resp, body := r.resp, r.body.source
	_ = r.loan.Close()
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
