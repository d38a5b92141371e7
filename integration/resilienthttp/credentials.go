package resilienthttp

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/httpx"
)

// Any header may hold a credential, so only these go to every endpoint, along with
// those that the user shares. They are in lower case.
var (
	neutralHeaders = []string{
		"accept", "cache-control", "connection", "depth", "expect", "idempotency-key", "last-event-id", "overwrite",
		"pragma", "prefer", "priority", "range", "te", "traceparent", "tracestate", "trailer", "upgrade", "user-agent",
		"x-correlation-id", "x-http-method-override", "x-idempotency-key", "x-request-id",
		"sec-websocket-extensions", "sec-websocket-key", "sec-websocket-version",
		// Without these of SDKs and of RPCs, a request would be refused or mean something else.
		"anthropic-beta", "anthropic-version", "openai-beta", "stripe-version", "x-amz-target", "x-github-api-version",
		"connect-accept-encoding", "connect-content-encoding", "connect-protocol-version", "connect-timeout-ms",
		"grpc-accept-encoding", "grpc-encoding", "grpc-timeout", "x-grpc-web", "x-user-agent",
	}
	neutralPrefixes = []string{"accept-", "content-", "if-", "amz-sdk-", "x-stainless-"}
)

// secretParameters are the usual names of credentials in a query, in lower case
// and with no "-" or "_".
var secretParameters = []string{
	"accesskey", "accesstoken", "apikey", "apitoken", "appkey", "auth", "authorization", "authtoken", "clientsecret", "jwt",
	"key", "password", "privatetoken", "secret", "sig", "signature", "subscriptionkey", "token",
	"xamzcredential", "xamzsecuritytoken", "xamzsignature", "xapikey", "xgoogcredential", "xgoogsignature",
}

// isPublic reports whether the header, whose name is in lower case, is fit for any endpoint.
func (s *endpoints) isPublic(name string) bool {
	return s.shared[name] || slices.Contains(neutralHeaders, name) ||
		slices.ContainsFunc(neutralPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// withhold removes each header of req that is not known to be fit for any endpoint.
func (s *endpoints) withhold(req *http.Request) {
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return !s.isPublic(strings.ToLower(name)) })
}

// hasOwnCredential reports whether the caller may have put a credential on req, shared or not.
func (s *endpoints) hasOwnCredential(req *http.Request, origin *endpoint) bool {
	for name := range req.Header {
		name = strings.ToLower(name)
		unknown := !s.isPublic(name) && !strings.EqualFold(name, adapter.PriorityHeader)
		if unknown || httpx.NamesCredential(name) {
			return true
		}
	}
	own := origin.url.Query()
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		name, value := parameter(pair)
		if (own.Has(name) || isSecretParameter(name) || httpx.NamesCredential(name)) && !slices.Contains(own[name], value) {
			return true
		}
	}
	return req.URL.User != nil
}

func isSecretParameter(name string) bool {
	return slices.Contains(secretParameters, strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "-", ""), "_", ""))
}

// checkQuery refuses a URL under origin whose query seems to hold a credential. To
// leave the parameter out could change what the request means, and to pass it on
// could give a secret away. Every such request is refused, so that this shows at
// once and not at the first fail-over.
func (s *endpoints) checkQuery(u *url.URL, origin *endpoint) error {
	if u.RawQuery == "" || len(s.all) == 1 {
		return nil
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, _ := parameter(pair)
		if isSecretParameter(name) && !s.shared[strings.ToLower(name)] && !origin.url.Query().Has(name) {
			return fmt.Errorf("the query parameter %q looks like a credential, which must not reach another endpoint: "+
				"put it in Endpoint.URL or add it in Endpoint.Prepare, or list it in Options.Shared if every endpoint may see it", name)
		}
	}
	return nil
}

// withoutParameters returns query less the parameters that names has.
func withoutParameters(query string, names url.Values) string {
	if len(names) == 0 {
		return query
	}
	return without(query, func(name, _ string) bool { return names.Has(name) })
}

// without returns query less the parameters that match. The rest keep their order and spelling.
func without(query string, match func(name, value string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool { return match(parameter(pair)) }), "&")
}

// parameter reads one pair of a query.
func parameter(pair string) (name, value string) {
	name, value, _ = strings.Cut(pair, "=")
	return unescaped(name), unescaped(value)
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
