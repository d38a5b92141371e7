package httpx

import (
	"net/http"
	"time"

	"github.com/resilient/resilient/internal/httpx/retryafter"
)

// grpcTrouble names the codes of gRPC that are no plain answer, as Connect spells them.
var grpcTrouble = map[string]string{
	"2": "unknown", "4": "deadline_exceeded", "8": "resource_exhausted", "13": "internal", "14": "unavailable", "15": "data_loss",
}

// RPCCode returns the name of the gRPC status in a response's headers or trailers,
// or "" if it has none that is a sign of trouble.
func RPCCode(header http.Header) string {
	if status := header["Grpc-Status"]; len(status) > 0 {
		return grpcTrouble[status[0]]
	}
	return ""
}

// OfRPC returns what a call of gRPC or Connect means that ended with the named code.
// Only unavailable is worth another try.
func OfRPC(code string) Meaning {
	switch code {
	case "unavailable":
		return Meaning{Kind: Failure}
	case "unknown", "deadline_exceeded", "internal", "data_loss":
		return Meaning{Kind: Failure, Permanent: true}
	}
	return Meaning{}
}

// ofGRPCHeader is for a gRPC call that fails at once, with its status in the headers
// of a 200. With no pushback, resource_exhausted may be a message that is too large.
func ofGRPCHeader(header http.Header) Meaning {
	code := RPCCode(header)
	m := OfRPC(code)
	pushback := header["Grpc-Retry-Pushback-Ms"]
	if len(pushback) == 0 || code != "unavailable" && code != "resource_exhausted" {
		return m
	}
	if m.Kind == Answer {
		m.Kind = Throttled
	}
	m.Wait, m.Asks = retryafter.Decimal(pushback[0], time.Millisecond)
	m.Unprocessed, m.Permanent = true, !m.Asks
	return m
}
