package resilienthttp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/request"
)

var errCallOver = errors.New("the call has ended")

// exchange is one call of RoundTrip. Its attempts may overlap and outlive it, so
// each works on a copy of the request, and none looks at it once the call is over.
type exchange struct {
	transport *Transport
	req       *http.Request
	kept      *keptBody // nil if there is no body, or it has a GetBody
	route     route
	shape     uint64
	repeat    adapter.Repeat
	traits    request.Traits
	write     bool // its method may change something
	optedIn   bool // to ResendIfRefused, where that matters
	consents  bool // it may be sent again after a refusal

	effects    adapter.Effects // of a write
	running    atomic.Int32    // the attempts that wait for their response
	waitsSince atomic.Int64    // when the first of those was sent
	notHere    atomic.Bool     // an endpoint has asked not to get it again
	taken      atomic.Bool     // of first
	// first is made ahead, since on an attempt's fresh goroutine the copying would
	// grow the stack. It has req.Body, which whoever takes it must see closed.
	first reply

	mu   sync.Mutex
	over bool
	pace string
}

// NeedsDeepStack tells the command that an attempt goes deep into net/http.
func (*exchange) NeedsDeepStack() {}

func (t *Transport) newExchange(req *http.Request, route route) *exchange {
	x := &exchange{transport: t, req: req, route: route, shape: shapeOf(req), write: isWrite(req)}
	x.repeat, x.traits = repeatOf(req), traitsOf(req)
	x.optedIn = (x.repeat == adapter.Never || route.failsOver) && t.consents(req)
	x.consents = x.repeat != adapter.Never || x.optedIn
	if oneShot(req) {
		x.kept = newKeptBody(req, x.consents && (route.failsOver || !x.traits.Has(request.RetriedOutside)), &t.kept)
		if x.kept.room == 0 {
			x.repeat, x.optedIn, x.consents = adapter.Never, false, false
		}
	}
	if hopOf(req.Response).doubtful {
		x.effects.Begin()
	}
	x.copyTo(&x.first)
	return x
}

// Route implements request.Request.
func (x *exchange) Route() uint64 { return x.shape }

// Traits implements request.Request.
func (x *exchange) Traits() request.Traits {
	traits := x.traits
	if x.notHere.Load() {
		traits |= request.RetriedOutside
	}
	if x.kept.isSpent() {
		traits |= request.Spent
	}
	return traits
}

// Pace implements request.Request.
func (x *exchange) Pace() string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.pace == "" && !x.over {
		x.pace = callerOf(x.req, x.transport.seed)
	}
	if x.transport.spared.has(x.shape) {
		return x.pace + "/" + strconv.FormatUint(x.shape, 36)
	}
	return x.pace
}

// movesIfDenied reports whether a 401 can only be the fault of the endpoint's own
// credential. Otherwise another endpoint's key would stand in for the caller's bad one.
func (x *exchange) movesIfDenied() bool {
	t, spent := x.transport, x.kept.isSpent()
	x.mu.Lock()
	defer x.mu.Unlock()
	return !x.over && !spent && x.optedIn && !t.endpoints.hasOwnCredential(x.req, x.route.origin)
}

func (x *exchange) copyTo(r *reply) {
	r.exchange = x
	r.sent = *x.req.WithContext(&r.ctx)
	r.sent.Header = maps.Clone(x.req.Header)
	r.url, r.sent.URL = *x.req.URL, &r.url
}

// next returns an attempt that lacks only its context.
func (x *exchange) next() (r *reply, err error) {
	r = &x.first
	if x.taken.Swap(true) {
		if r = x.another(); r == nil {
			return nil, errCallOver
		}
	}
	switch {
	case x.kept != nil:
		r.loan, err = x.kept.lend()
		r.sent.Body = r.loan
	case r != &x.first && hasBody(&r.sent):
		r.sent.Body, err = r.sent.GetBody()
	}
	if err != nil {
		return nil, fmt.Errorf("replaying the request's body: %w", err)
	}
	return r, nil
}

// another returns a further copy of the request, or nil if the call is over.
func (x *exchange) another() *reply {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.over {
		return nil
	}
	r := new(reply)
	x.copyTo(r)
	return r
}

// end closes the request's body, unless the base transport is bound to. answered is
// the attempt whose response the caller gets, or nil.
func (x *exchange) end(answered *reply) {
	x.mu.Lock()
	x.over = true
	x.mu.Unlock()
	switch {
	case x.kept != nil && answered != nil:
		x.kept.end(answered.loan)
	case x.kept != nil:
		x.kept.end(nil)
	case hasBody(x.req) && !x.taken.Swap(true):
		_ = x.req.Body.Close()
	}
}
