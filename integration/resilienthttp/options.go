package resilienthttp

import (
	"net/http"

	"github.com/resilient/resilient/config"
)

// Options describe a [Transport]. Only Name is required. Its functions are
// called concurrently, and must neither change a request nor read its body.
type Options struct {
	// Name is the command's name in settings, statistics and events.
	Name string
	// Base sends each attempt. The default is a copy of http.DefaultTransport that
	// keeps more idle connections, or what the program has put in its place.
	Base http.RoundTripper
	// Settings changes the defaults, as Spec.Settings does. Retry starts on, and
	// timeout.limit is auto.
	Settings func(*config.Settings)
	// NameFunc names the command for a request; "" stands for Name, as does each
	// new name after the first 1,000. Return one of a few fixed names, never text
	// from the URL. A name that the registry already has keeps its settings and
	// group; a new one gets Settings and Group.
	NameFunc func(*http.Request) string
	// Group makes the commands share each host's circuit, bulkhead, rate limit
	// and retry budget. By default each name has its own.
	Group string
	// Partition says which requests share a circuit, bulkhead, rate limit and retry
	// budget. By default, and for "", those for one host do. Endpoints are kept
	// apart in any case. Its result appears in events and errors.
	Partition func(*http.Request) string

	// Quota names the quota that a request spends, such as its API key. After a 429
	// that asks for a wait, later requests on that quota wait too, or are refused without
	// being sent. Without it, and for "", only a pace is learned, for each host and
	// credential. Each endpoint has quotas of its own. The name is never shown.
	Quota func(*http.Request) string
	// Cost is how many tokens of the rate limit each attempt takes. Without it, one.
	Cost func(*http.Request) int
	// ResendIfRefused gives every request the consent of [ResendIfRefused].
	ResendIfRefused bool

	// Endpoints are places that serve the same API. A request for a URL under any
	// of them goes to the best one, and moves to another if that fails.
	Endpoints []Endpoint
	// Shared names the headers and query parameters that every endpoint may see.
	// Apart from these and the standard ones that hold no credentials, a request's
	// headers go only to the endpoint that its URL names.
	Shared []string

	// Judge replaces the package's [Judge], which it may call.
	Judge func(req *http.Request, resp *http.Response, err error) error
	// Fallback makes the response for a failed call, or declines by returning
	// cause. It needs to set only StatusCode.
	Fallback func(req *http.Request, cause error) (*http.Response, error)
}
