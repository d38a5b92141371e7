package resilienthttp

import (
	"context"
	"net"
	"net/http"

	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/request"
)

type (
	idempotentKey struct{}
	resendKey     struct{}
)

// Idempotent marks the requests made under the returned context as safe to send
// more than once, whatever their method, such as a search sent as a POST. They
// may then be retried and hedged.
func Idempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

// ResendIfRefused lets the requests made under the returned context be sent again
// after the server has refused them unprocessed: by throttling, with 529, or with 503
// and Retry-After. Unlike [Idempotent], it never allows that after a timeout, a lost
// connection or any other failure.
//
// With endpoints, a request that gets 401 also moves to one other, unless it has a
// credential of the caller's own.
func ResendIfRefused(ctx context.Context) context.Context {
	return context.WithValue(ctx, resendKey{}, true)
}

// consents reports whether req has the consent of [ResendIfRefused].
func (t *Transport) consents(req *http.Request) bool {
	return t.options.ResendIfRefused || req.Context().Value(resendKey{}) != nil
}

// isWrite reports whether req's method may change something on the server.
func isWrite(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return false
	}
	return true
}

func hasKey(req *http.Request) bool {
	return firstValue(req.Header, "Idempotency-Key") != "" || firstValue(req.Header, "X-Idempotency-Key") != ""
}

func repeatOf(req *http.Request) adapter.Repeat {
	switch {
	case !isWrite(req), req.Method == http.MethodPut, req.Method == http.MethodDelete:
		return adapter.Together
	case req.Context().Value(idempotentKey{}) != nil:
		return adapter.Together
	case hasKey(req): // a server refuses a key that is in use, so a hedge would gain nothing
		return adapter.InTurn
	}
	return adapter.Never
}

func traitsOf(req *http.Request) (traits request.Traits) {
	if !isWrite(req) && req.Method != http.MethodTrace {
		traits |= request.Read
	}
	// How long an upload takes depends on its size and its source, and not on its route.
	// Stripe's SDK gives each request a GetBody and no length, even an empty GET.
	uploads := req.ContentLength > uploadStep || req.ContentLength <= 0 && oneShot(req)
	if streams, _ := acceptsStream(req); streams || uploads || takesOver(req) {
		traits |= request.Lasting
	}
	if sdk := sdkRetries(req.Header); sdk.again || sdk.more {
		traits |= request.RetriedOutside
	}
	return traits
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// oneShot reports whether req's body can be read only once.
func oneShot(req *http.Request) bool { return hasBody(req) && req.GetBody == nil }

// failedDial reports whether err is that of a dial. A wrapped one proves
// nothing: its wrapper may have sent the request earlier.
func failedDial(err error) bool {
	op, ok := err.(*net.OpError) //nolint:errorlint // see above
	return ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

// metRetiredConn reports whether err is net/http's for a request with no GetBody whose
// HTTP/2 connection took no more requests by the time of its turn. The error has no name.
func metRetiredConn(err error) bool {
	return err.Error() == "net/http: cannot rewind body after connection loss"
}
