package resilienthttp

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
)

var errCallOver = errors.New("the call has ended")

// exchange is one call of RoundTrip. Its attempts may overlap and outlive it, so
// each works on a copy of the request, and none copies once the call is over.
type exchange struct {
	req      *http.Request
	oneShot  *oneShotBody
	answered bool // the caller gets a response from the base transport

	// first is made ahead, since on an attempt's fresh goroutine the copying would
	// grow the stack. It has req.Body, which whoever takes it must see closed.
	first reply
	taken atomic.Bool

	mu   sync.Mutex
	over bool
}

func newExchange(req *http.Request) *exchange {
	x := &exchange{req: req}
	if oneShot(req) {
		x.oneShot = &oneShotBody{body: req.Body}
	}
	x.copyTo(&x.first)
	return x
}

func (x *exchange) copyTo(r *reply) {
	r.sent = *x.req.WithContext(&r.ctx)
	r.sent.Header = maps.Clone(x.req.Header)
	if x.req.URL != nil {
		r.url, r.sent.URL = *x.req.URL, &r.url
	}
	if x.oneShot != nil {
		r.loan = &loan{oneShotBody: x.oneShot}
		r.sent.Body = r.loan
	}
}

// next returns an attempt that lacks only its context.
func (x *exchange) next() (*reply, error) {
	if !x.taken.Swap(true) {
		return &x.first, nil
	}
	r := new(reply)
	x.mu.Lock()
	over := x.over
	if !over {
		x.copyTo(r)
	}
	x.mu.Unlock()
	if over {
		return nil, errCallOver
	}
	if x.oneShot == nil && hasBody(&r.sent) {
		var err error
		if r.sent.Body, err = r.sent.GetBody(); err != nil {
			return nil, fmt.Errorf("replaying the request's body: %w", err)
		}
	}
	return r, nil
}

// end closes the request's body, unless the base transport is bound to.
func (x *exchange) end() {
	x.mu.Lock()
	x.over = true
	x.mu.Unlock()
	switch {
	case x.oneShot != nil && !x.answered:
		_ = x.oneShot.close() // which also frees an attempt that is blocked reading it
	case hasBody(x.req) && !x.taken.Swap(true):
		_ = x.req.Body.Close()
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
