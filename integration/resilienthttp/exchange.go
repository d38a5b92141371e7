package resilienthttp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/integration/internal/adapter"
)

var errCallOver = errors.New("the call has ended")

// exchange is one call of RoundTrip. Its attempts may overlap and outlive it, so
// each works on a copy of the request, and none copies once the call is over.
type exchange struct {
	req      *http.Request
	oneShot  *oneShotBody
	route    route
	repeat   adapter.Repeat
	write    bool // its method may change something
	answered bool // the caller gets a response from the base transport

	effects adapter.Effects // of a write

	// first is made ahead, since on an attempt's fresh goroutine the copying would
	// grow the stack. It has req.Body, which whoever takes it must see closed.
	first reply
	taken atomic.Bool

	mu   sync.Mutex
	over bool
}

// NeedsDeepStack tells the command that an attempt goes deep into net/http.
func (*exchange) NeedsDeepStack() {}

func newExchange(req *http.Request) *exchange {
	x := &exchange{req: req, repeat: repeatOf(req), write: isWrite(req)}
	if oneShot(req) {
		x.oneShot = &oneShotBody{body: req.Body}
	}
	if hopOf(req.Response).doubtful {
		x.effects.Begin()
	}
	x.copyTo(&x.first)
	return x
}

func (x *exchange) copyTo(r *reply) {
	r.exchange = x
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
