package resilienthttp

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
)

// statusWriter notes a response's status, and passes on all that the writers of
// net/http can do.
type statusWriter struct {
	http.ResponseWriter
	status  int              // 0 until the response has begun
	streams bool             // the response has turned out to be a stream
	limit   *attempt.Context // the handler's time limit, until it is lifted
}

// liftLimit frees the handler of its time limit, since its response has turned
// out to be a stream. Not every client says so in its request.
func (w *statusWriter) liftLimit() {
	w.streams = true
	if w.limit != nil {
		w.limit.Extend(clock.Never)
		w.limit = nil
	}
}

// exposed returns w as a handler sees it: a Hijacker only if it can be hijacked.
func (w *statusWriter) exposed() http.ResponseWriter {
	if _, ok := w.ResponseWriter.(http.Hijacker); ok {
		return hijacker{w}
	}
	return w
}

func (w *statusWriter) begin(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *statusWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *statusWriter) WriteString(s string) (int, error) {
	w.begin(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

func (w *statusWriter) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, r)
	if n > 0 {
		w.begin(http.StatusOK)
	}
	return n, err
}

func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	w.begin(http.StatusOK)
	if !w.streams && isStreamType(w.Header().Get("Content-Type")) {
		w.liftLimit()
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *statusWriter) Push(target string, opts *http.PushOptions) error {
	if p, ok := w.ResponseWriter.(http.Pusher); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but some routers assert it without checking.
func (w *statusWriter) CloseNotify() <-chan bool {
	if n, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}

// Unwrap serves http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type hijacker struct{ *statusWriter }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	h.begin(http.StatusSwitchingProtocols)
	h.liftLimit()
	return http.NewResponseController(h.ResponseWriter).Hijack()
}
