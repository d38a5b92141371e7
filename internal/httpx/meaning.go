// Package httpx knows what HTTP's statuses and the headers of the large providers
// mean. The HTTP client and durable jobs both act on it.
package httpx

import (
	"net/http"
	"time"

	"github.com/resilient/resilient/internal/httpx/retryafter"
)

// statusOverloaded is how Anthropic, among others, says that it has no room.
const statusOverloaded = 529

// Kind is what a response says of its server.
type Kind uint8

// The kinds.
const (
	Answer    Kind = iota // it works, though the answer may be a 404
	Failure               // it is in trouble
	Throttled             // it works, and this caller must come back later
)

// Meaning is all that a response says about sending its request again.
type Meaning struct {
	Kind Kind
	// Permanent says that this server would only fail or throttle the request again.
	Permanent bool
	// Unprocessed says that the server turned the request away and did none of its work.
	Unprocessed bool
	// Replayed says that this is the stored answer to an earlier request with the same
	// idempotency key, and so the outcome of that one.
	Replayed bool
	// Wait is how long to stay away, if Asks is set.
	Wait time.Duration
	Asks bool
}

// Of returns the meaning of resp. AWS may name its error only in the body, so Of
// reads the start of a 400 or 503 from AWS, and gives resp a Body that is whole again.
func Of(resp *http.Response) Meaning {
	code, header := resp.StatusCode, resp.Header
	if code < http.StatusBadRequest {
		return ofGRPCHeader(header)
	}
	m := Meaning{Replayed: header.Get("Idempotent-Replayed") == "true"}
	m.Wait, m.Asks = retryafter.Of(header)
	spent := header.Get("X-Ratelimit-Remaining") == "0"
	switch {
	case code == http.StatusTooManyRequests,
		code == http.StatusForbidden && (m.Asks || spent), // GitHub
		(code == http.StatusBadRequest || code == http.StatusServiceUnavailable) && awsThrottles(resp):
		m.Kind, m.Unprocessed = Throttled, true
		if spent && !m.Asks {
			m.Wait, m.Asks = retryafter.UntilReset(header)
		}
	case code == statusOverloaded, code == http.StatusServiceUnavailable && m.Asks:
		m.Kind, m.Unprocessed = Failure, true
	case code == http.StatusHTTPVersionNotSupported, code == http.StatusNetworkAuthenticationRequired:
		m.Kind, m.Permanent = Failure, true
	case IsFailure(code):
		m.Kind = Failure
	}
	m.heed(header)
	return m
}

// IsFailure reports whether a status alone says that its server is in trouble.
func IsFailure(code int) bool {
	return code == http.StatusRequestTimeout || code/100 == 5 && code != http.StatusNotImplemented
}

// heed lets a provider's own word on retrying overrule its status.
func (m *Meaning) heed(header http.Header) {
	advice := header.Get("X-Should-Retry")
	if advice == "" {
		advice = header.Get("Stripe-Should-Retry")
	}
	switch {
	case advice == "false":
		m.Permanent = m.Kind != Answer
	case advice == "true" && m.Kind == Answer: // such as a lock that was not free
		m.Kind = Throttled
	case advice == "true":
		m.Permanent = false
	}
}
