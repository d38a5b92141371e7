package resilienthttp

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/resilient/resilient/integration/internal/adapter"
)

// healthURL returns where an endpoint with this root has its health check.
func healthURL(root *url.URL, path string) (*url.URL, error) {
	u, err := root.JoinPath("/").Parse(path)
	if err != nil || originOf(u) != originOf(root) {
		return nil, errors.New(`use a path, such as "models" under its URL or "/healthz" at its host`)
	}
	u.User = nil // prepare adds it as a header
	return u, nil
}

// checkHealth makes the request of e's health check.
func (t *Transport) checkHealth(ctx context.Context, e *endpoint) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.health.String(), http.NoBody)
	if err != nil {
		return &scrubbed{err}
	}
	r := &t.newExchange(req, route{}).first
	r.ctx.Context, r.endpoint = ctx, e
	if err := e.prepare(&r.sent); err != nil {
		return &scrubbed{err}
	}
	r.follow(adapter.Replace) // no call goes there that could find its connections dead
	resp, err := r.roundTrip(t.baseFor(r))
	if err != nil {
		return &scrubbed{err}
	}
	if resp.Body != nil {
		_ = resp.Body.Close()
	}
	if resp.StatusCode/100 != 2 {
		return &StatusError{Code: resp.StatusCode}
	}
	return nil
}
