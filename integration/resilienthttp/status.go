package resilienthttp

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
)

// statusClientClosed is what nginx and Connect call a request whose client has left.
const statusClientClosed = 499

// StatusOf returns the status with which a handler should answer when a call that it
// made has failed with err:
//
//	200  err is nil
//	499  the call was cancelled, as when the handler's client has left
//	502  an HTTP request failed, or a write's outcome is unknown
//	503  a circuit, bulkhead, rate limit or quota rejected the call, or all endpoints are drained
//	504  a time limit or a deadline passed
//	500  anything else, such as a panic
//
// It is never 429. That status, like 503 with Retry-After, tells a client that the
// handler has done nothing, so add that header only if you know this to be true.
func StatusOf(err error) int {
	switch adapter.KindOf(err) {
	case adapter.Panicked:
		return http.StatusInternalServerError
	case adapter.Canceled:
		return statusClientClosed
	case adapter.TimedOut:
		return http.StatusGatewayTimeout
	case adapter.Throttled, adapter.Rejected:
		return http.StatusServiceUnavailable
	case adapter.Other:
	}
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, command.ErrDrained):
		return http.StatusServiceUnavailable
	case errors.Is(err, ErrOutcomeUnknown), is[*StatusError](err), is[*url.Error](err):
		return http.StatusBadGateway
	}
	return http.StatusInternalServerError
}
