package resilienthttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/resilient/resilient/command"
)

// Endpoint is one of several places that serve the same API. Only URL is required.
type Endpoint struct {
	// URL is the root of the API there, such as "https://eu.example.com/v1". Its
	// query and its user and password, if any, are added to each request that goes there.
	URL string
	// Name identifies it in settings, statistics and events. It has no commas,
	// slashes or spaces. Defaults to the URL's host.
	Name string
	// Rank is its preference: calls go to the lowest rank that will take them,
	// and within a rank to the least loaded endpoint.
	Rank int
	// Prepare adapts each attempt that goes there, such as by adding credentials. It
	// gets a copy of the request, which already has this endpoint's URL. To replace
	// the body, close the old one and set Body, GetBody and ContentLength. An error
	// fails the attempt as one that was never sent.
	Prepare func(*http.Request) error
	// Base replaces [Options.Base] for this endpoint, such as to present a certificate.
	Base http.RoundTripper
	// HealthCheck is a path whose GET answers 2xx while the endpoint is well: one under
	// URL, such as "models", or one at its host, such as "/healthz". It is asked while
	// the endpoint is passed over, and then no call is used as a probe. The request has
	// no body, and goes through Prepare and Base.
	HealthCheck string
}

// endpoint is an Endpoint that has been checked.
type endpoint struct {
	Endpoint
	url    *url.URL
	health *url.URL // nil if it has no check
	origin string
	prefix string // the escaped path, with no slash at its end
}

type endpoints struct {
	all    []*endpoint
	shared map[string]bool // in lower case
}

// route says how a request relates to the endpoints. It is zero if not at all.
type route struct {
	// origin is the endpoint that the caller addressed, and so the only one that may
	// see the caller's credentials.
	origin *endpoint
	// failsOver says that any endpoint can serve the request. Otherwise it follows a
	// redirect, to target or, if that is nil, to a place that is no endpoint.
	failsOver bool
	target    *endpoint
	// addedReferer says that http.Client, and not the caller, has set Referer.
	addedReferer bool
}

func newEndpoints(list []Endpoint, shared []string) (*endpoints, error) {
	if len(list) == 0 {
		if len(shared) > 0 {
			return nil, errors.New("Options.Shared needs Options.Endpoints: set both, or leave Shared out")
		}
		return nil, nil
	}
	set := &endpoints{shared: make(map[string]bool)}
	for _, name := range shared {
		set.shared[strings.ToLower(name)] = true
	}
	for i, e := range list {
		u, err := url.Parse(e.URL)
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.Fragment != "" {
			// The URL is left out, since it may hold a password.
			return nil, fmt.Errorf("Options.Endpoints[%d].URL is not the root of an API: use one such as https://example.com/v1", i)
		}
		e.Name = cmp.Or(e.Name, strings.ToLower(u.Host))
		if slices.ContainsFunc(set.all, func(other *endpoint) bool { return strings.EqualFold(other.Name, e.Name) }) {
			return nil, fmt.Errorf("Options.Endpoints[%d] is named %q, like an earlier one: give each a Name of its own", i, e.Name)
		}
		checked := &endpoint{Endpoint: e, url: u, origin: originOf(u), prefix: strings.TrimRight(u.EscapedPath(), "/")}
		if e.HealthCheck != "" {
			if checked.health, err = healthURL(u, e.HealthCheck); err != nil {
				return nil, fmt.Errorf("Options.Endpoints[%d].HealthCheck is not at that endpoint: %w", i, err)
			}
		}
		set.all = append(set.all, checked)
	}
	return set, nil
}

// originOf returns u's scheme, host and port in one spelling.
func originOf(u *url.URL) string {
	port := u.Port()
	if port == "" && u.Scheme == "https" {
		port = "443"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(port, "80"))
}

func (t *Transport) commandEndpoints() (list []command.Endpoint[*exchange]) {
	for _, e := range t.endpoints.all {
		item := command.Endpoint[*exchange]{Name: e.Name, Rank: e.Rank}
		if e.health != nil {
			item.HealthCheck = func(ctx context.Context) error { return t.checkHealth(ctx, e) }
		}
		list = append(list, item)
	}
	return list
}

// covers reports whether the escaped path at origin lies under the endpoint's URL.
func (e *endpoint) covers(origin, path string) bool {
	rest, ok := strings.CutPrefix(path, e.prefix)
	return origin == e.origin && ok && (rest == "" || rest[0] == '/')
}

// find returns the endpoint whose URL is the longest start of u, or nil. Of several
// with that URL it returns the preferred one, or else the first.
func (s *endpoints) find(u *url.URL, preferred *endpoint) (found *endpoint) {
	origin, path := originOf(u), u.EscapedPath()
	for _, e := range s.all {
		if e.covers(origin, path) && (found == nil || len(e.prefix) > len(found.prefix) || e == preferred && e.prefix == found.prefix) {
			found = e
		}
	}
	return found
}

func (s *endpoints) routeOf(req *http.Request) (route, error) {
	first := firstOf(req)
	origin := s.find(first.URL, nil)
	switch {
	case origin == nil:
		return route{}, nil
	case first != req: // a redirect names a thing that may exist at only one endpoint
		return route{origin: origin, target: s.find(req.URL, hopOf(req.Response).endpoint), addedReferer: first.Referer() == ""}, nil
	}
	return route{origin: origin, failsOver: true}, s.checkQuery(req.URL, origin)
}

// direct turns r's request into one for the place that the attempt goes to.
func (s *endpoints) direct(r *reply) error {
	route, req := r.exchange.route, &r.sent
	r.endpoint = route.target
	if route.failsOver {
		name := command.EndpointOf(&r.ctx)
		r.endpoint = s.all[slices.IndexFunc(s.all, func(e *endpoint) bool { return e.Name == name })]
	}
	to := r.endpoint
	stays := to == route.origin || to == nil && originOf(req.URL) == route.origin.origin
	if !stays {
		s.withhold(req)
	}
	if route.addedReferer {
		req.Header.Del("Referer") // it is the URL before, with any key in it
	}
	if to == nil {
		return nil
	}
	if route.failsOver && !stays {
		move(req, route.origin, to)
	}
	return to.prepare(req)
}

// move gives a request that is addressed to one endpoint the URL of another.
func move(req *http.Request, from, to *endpoint) {
	u := req.URL
	u.RawPath = to.prefix + strings.TrimPrefix(u.EscapedPath(), from.prefix)
	u.Path, _ = url.PathUnescape(u.RawPath) // both parts were escaped by package url
	u.Scheme, u.Host, u.User, req.Host = to.url.Scheme, to.url.Host, nil, ""
	u.RawQuery = withoutParameters(u.RawQuery, from.url.Query())
}

// prepare adds what the endpoint's URL and its Prepare have for req.
func (e *endpoint) prepare(req *http.Request) error {
	if req.Header == nil {
		return nil // the base transport refuses it as malformed
	}
	if own := withoutParameters(e.url.RawQuery, req.URL.Query()); own != "" {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+own, "&")
	}
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if e.Prepare == nil {
		return nil
	}
	req.Header = req.Header.Clone() // its values are still the caller's
	prepared := false
	defer func() {
		if !prepared && req.Body != nil {
			_ = req.Body.Close()
		}
	}()
	err := e.Prepare(req)
	if err != nil {
		return fmt.Errorf("preparing the request for endpoint %q: %w", e.Name, err)
	}
	prepared = true
	return nil
}
