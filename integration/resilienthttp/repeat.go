package resilienthttp

import (
	"context"
	"net"
	"net/http"

	"github.com/resilient/resilient/integration/internal/adapter"
)

type idempotentKey struct{}

// Idempotent marks the requests made under the returned context as safe to send
// more than once, whatever their method, such as a search sent as a POST. They
// may then be retried and hedged, provided that their body can be replayed.
func Idempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

func repeatOf(req *http.Request) adapter.Repeat {
	if oneShot(req) {
		return adapter.Never
	}
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete, "QUERY":
		return adapter.Together
	}
	switch {
	case req.Context().Value(idempotentKey{}) != nil:
		return adapter.Together
	case req.Header.Get("Idempotency-Key") != "" || req.Header.Get("X-Idempotency-Key") != "":
		// A server may refuse a key that is in use with a 409, which would win a race.
		return adapter.InTurn
	}
	return adapter.Never
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// oneShot reports whether req's body can be read only once.
func oneShot(req *http.Request) bool { return hasBody(req) && req.GetBody == nil }

// neverLeft reports whether err proves that no byte of the request was sent. A
// wrapped error proves nothing: its wrapper may have sent the request earlier.
func neverLeft(err error) bool {
	op, ok := err.(*net.OpError) //nolint:errorlint // see above
	return ok && (op.Op == "dial" || op.Op == "proxyconnect")
}
