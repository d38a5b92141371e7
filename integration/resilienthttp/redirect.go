package resilienthttp

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// http.Client follows a redirect with a new call of RoundTrip. This file carries
// what that call must know of the one before.

type hopKey struct{}

// hop is what is known of one response. It is a value of the context of the
// response's Request. A later request may inherit that, so req says whose it is.
type hop struct {
	req      *http.Request
	endpoint *endpoint // that answered, if one did
	// private are the query parameters that belong to the place that answered.
	private url.Values
	// doubtful says that an earlier attempt of this write may have taken effect.
	doubtful bool
}

// hopOf returns what is known of resp, which may be nil.
func hopOf(resp *http.Response) hop {
	if resp != nil && resp.Request != nil {
		if h, ok := resp.Request.Context().Value(hopKey{}).(*hop); ok && h.req == resp.Request {
			return *h
		}
	}
	return hop{}
}

// EndpointOf returns the name of the endpoint that resp came from, or "".
func EndpointOf(resp *http.Response) string {
	if e := hopOf(resp).endpoint; e != nil {
		return e.Name
	}
	return ""
}

// firstOf returns the request from which redirects have led to req.
func firstOf(req *http.Request) *http.Request {
	for req.Response != nil && req.Response.Request != nil && req.Response.Request.URL != nil {
		req = req.Response.Request
	}
	return req
}

// resends reports whether a response makes http.Client send the same request elsewhere.
func resends(resp *http.Response) bool {
	return resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
}

// present makes the response of r one to the caller's request.
func (t *Transport) present(r *reply, req *http.Request) *http.Response {
	resp, x := r.resp, r.exchange
	if x == nil || x.route.origin == nil && !r.passesDoubtOn {
		if resp.Request == nil || resp.Request == &r.sent {
			resp.Request = req
		}
		return resp
	}
	h := &hop{endpoint: r.endpoint, doubtful: r.passesDoubtOn}
	h.req = req.WithContext(context.WithValue(req.Context(), hopKey{}, h))
	resp.Request = h.req
	moved := x.route.failsOver && r.endpoint != x.route.origin
	if moved { // http.Client would take it to speak of the caller's URL
		resp.Header.Del("Set-Cookie")
	}
	if location := resp.Header.Get("Location"); location != "" && x.route.origin != nil {
		h.private = t.endpoints.privateTo(r)
		resp.Header.Set("Location", t.endpoints.relocate(location, r.sent.URL, h.private, moved))
	}
	return resp
}

// privateTo returns the parameters of r's query that are for its place alone: those
// that its endpoint has, or added, and those that a redirect has kept at that host.
func (s *endpoints) privateTo(r *reply) url.Values {
	req, private := r.exchange.req, r.sent.URL.Query()
	asked, kept := req.URL.Query(), hopOf(req.Response).private
	for name, values := range private {
		own := r.endpoint != nil && (r.endpoint.url.Query().Has(name) || !slices.Equal(values, asked[name]))
		if s.shared[strings.ToLower(name)] || !own && !kept.Has(name) {
			delete(private, name)
		}
	}
	return private
}

// relocate returns the Location of the response to a request for from, less the
// private parameters that the server has copied into it. An endpoint adds its own
// again, so they stay only for a place at the same host that is no endpoint.
func (s *endpoints) relocate(location string, from *url.URL, private url.Values, moved bool) string {
	to, err := from.Parse(location)
	if err != nil {
		return location
	}
	query := to.RawQuery
	if originOf(to) != originOf(from) || s.find(to, nil) != nil {
		to.RawQuery = without(query, func(name, value string) bool { return slices.Contains(private[name], value) })
	}
	if !moved && to.RawQuery == query {
		return location
	}
	return to.String()
}
