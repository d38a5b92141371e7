package resilienthttp

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/resilient/resilient/internal/stream"
)

// uploadStep is the most that is read of a request's body at once. HTTP/2 would
// take 512 KiB, which on a slow link is a long time with no sign of progress.
const uploadStep = 64 << 10

// followUpload makes the attempt's time limit run anew each time that the base
// transport takes more of req's body.
func followUpload(req *http.Request, s *stream.Stream) {
	if !hasBody(req) || sentAtOnce(req) {
		return
	}
	req.Body = &upload{req.Body, s}
	if replay := req.GetBody; replay != nil { // net/http may move to another connection
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := replay()
			if err != nil {
				return nil, err
			}
			return &upload{closedWith(s, body), s}, nil
		}
	}
}

// sentAtOnce reports whether req's body is small and in memory. Unless it is
// wrapped, net/http sends such a body in one packet with the headers.
func sentAtOnce(req *http.Request) bool {
	_, inMemory := req.Body.(io.WriterTo)
	return inMemory && req.ContentLength > 0 && req.ContentLength <= uploadStep
}

type upload struct {
	io.ReadCloser
	stream *stream.Stream
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p[:min(len(p), uploadStep)])
	if n > 0 || err == io.EOF {
		u.stream.Progress()
	}
	return n, err
}

// closedWith returns body, which is closed once, and at the latest when ctx ends. net/http
// drops a body that it has taken from GetBody if it then has to dial for HTTP/2.
func closedWith(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	b := &closedOnce{body, sync.OnceValue(body.Close)}
	context.AfterFunc(ctx, func() { _ = b.Close() })
	return b
}

type closedOnce struct {
	io.Reader
	close func() error
}

func (b *closedOnce) Close() error { return b.close() }
