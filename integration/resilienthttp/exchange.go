package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

var errCallOver = errors.New("the call has ended")

// exchange is one call of RoundTrip. Its attempts may overlap and outlive it, so
// each works on a copy of the request, and none copies once the call is over.
type exchange struct {
	req      *http.Request
	answered bool // the caller gets a response from the base transport

	mu      sync.Mutex
	over    bool
	taken   bool // an attempt has req.Body, which the base transport will close
	oneShot *oneShotBody
}

// prepare makes r.sent, the request for one attempt.
func (x *exchange) prepare(ctx context.Context, r *reply) error {
	x.mu.Lock()
	if x.over {
		x.mu.Unlock()
		return errCallOver
	}
	r.sent, r.url = *x.req.WithContext(ctx), *x.req.URL
	r.sent.URL, r.sent.Header = &r.url, x.req.Header.Clone()
	first := !x.taken
	if x.taken = true; first && oneShot(x.req) {
		x.oneShot = &oneShotBody{body: x.req.Body}
	}
	x.mu.Unlock()

	switch {
	case x.oneShot != nil:
		r.loan = &loan{oneShotBody: x.oneShot}
		r.sent.Body = r.loan
	case !first && hasBody(&r.sent):
		body, err := r.sent.GetBody()
		if err != nil {
			return fmt.Errorf("replaying the request's body: %w", err)
		}
		r.sent.Body = body
	}
	return nil
}

// end closes the request's body, unless the base transport is bound to.
func (x *exchange) end() {
	x.mu.Lock()
	x.over = true
	x.mu.Unlock()
	switch {
	case !x.taken && hasBody(x.req):
		_ = x.req.Body.Close()
	case x.oneShot != nil && !x.answered:
		_ = x.oneShot.close() // which also frees an attempt that is blocked reading it
	}
}

// oneShotBody is a request's body that has no GetBody.
type oneShotBody struct {
	body   io.ReadCloser
	closed atomic.Bool
	broken atomic.Bool // reading it failed, which is no fault of the host
}

func (b *oneShotBody) close() error {
	if b.closed.Swap(true) {
		return nil
	}
	return b.body.Close()
}

// loan is one attempt's use of a one-shot body. A transport closes a body even
// when it cannot connect, so a Close before any Read waits for the attempt's
// outcome: the body may yet serve the next attempt.
type loan struct {
	*oneShotBody
	state atomic.Uint32
}

const (
	unread   uint32 = iota
	spent           // the body is this attempt's for good
	returned        // it was closed or taken back unread
)

func (l *loan) Read(p []byte) (int, error) {
	if !l.settle(spent) {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := l.body.Read(p)
	if err != nil && err != io.EOF && !l.closed.Load() {
		l.broken.Store(true)
	}
	return n, err
}

func (l *loan) Close() error {
	if l.settle(returned) {
		return nil
	}
	return l.close()
}

// settle moves an unread loan to state, and reports whether it is in that state.
func (l *loan) settle(state uint32) bool {
	return l.state.CompareAndSwap(unread, state) || l.state.Load() == state
}

// keep rules out a next attempt, and carries out a Close that was put off.
func (l *loan) keep() {
	if !l.settle(spent) {
		_ = l.close()
	}
}
