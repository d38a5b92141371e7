package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

const (
	requestTimeout = 10 * time.Second
	maxError       = 512
)

var errNotAdmin = errors.New("the answer is cut off, or not from an admin handler of this version: check the address and its path")

// shown returns the handler's URL without any password.
func (p *process) shown() string {
	u := *p.url
	u.User = nil
	return u.String()
}

// open sends a GET, or with a body a POST, and returns a response only if it is a 200.
func (p *process) open(ctx context.Context, path string, query url.Values, body []byte) (*http.Response, error) {
	u, method := p.url.JoinPath(path), http.MethodGet
	u.RawQuery = query.Encode()
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if path == adminapi.PathEvents { // so that a server's middleware knows it for a stream
		req.Header.Set("Accept", "application/x-ndjson")
	}
	if token := strings.TrimSpace(p.fleet.config.Token); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := p.client.Do(req)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%s did not answer in time", p.shown())
	case err != nil:
		return nil, fmt.Errorf("cannot reach %s: %w", p.shown(), errors.Unwrap(err))
	case resp.StatusCode != http.StatusOK:
		defer resp.Body.Close()
		return nil, p.responseError(resp)
	}
	return resp, nil
}

// responseError returns an [adminapi.Refusal] if the answer has the API's form.
func (p *process) responseError(resp *http.Response) error {
	var problem adminapi.Problem
	err := json.NewDecoder(io.LimitReader(resp.Body, adminapi.MaxBody)).Decode(&problem)
	// Another server's 404 must not pass for a process that lacks the command.
	foreign := resp.StatusCode == http.StatusNotFound && resp.Header.Get(adminapi.InstanceHeader) == ""
	denied := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	if err == nil && problem.Error != "" && denied && p.fleet.config.Serve {
		return adminapi.Refuse(http.StatusFailedDependency, "the process refuses the dashboard: %s", problem.Error)
	}
	if err == nil && problem.Error != "" && !foreign {
		return &adminapi.Refusal{Status: resp.StatusCode, Text: problem.Error}
	}
	if to, err := resp.Location(); err == nil {
		return fmt.Errorf("%s redirects to %s://%s%s: give the address that answers", p.shown(), to.Scheme, to.Host, to.EscapedPath())
	}
	return fmt.Errorf("%s answered %d %s: is that where the admin handler is mounted?", p.shown(), resp.StatusCode, http.StatusText(resp.StatusCode))
}

// call makes one request and decodes its answer.
func call[A adminapi.Answer](ctx context.Context, p *process, path string, query url.Values, body []byte) (answer A, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := p.open(ctx, path, query, body)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	var none A
	if err == nil {
		if err := weigh(text); err != nil {
			return none, err
		}
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		return none, fmt.Errorf("%w: %w", errNotAdmin, err)
	}
	instance := resp.Header.Get(adminapi.InstanceHeader)
	if !answer.Valid() {
		return none, errNotAdmin
	} else if instance == "" {
		return none, errors.New("the answer lacks the header " + adminapi.InstanceHeader + ": a proxy must pass it on")
	}
	p.heard(instance)
	return answer, nil
}

func get[A adminapi.Answer](ctx context.Context, p *process, path string, query url.Values) (A, error) {
	return call[A](ctx, p, path, query, nil)
}

// post marks its error as uncertain unless the handler refused the change.
func post[A adminapi.Answer, R any](ctx context.Context, p *process, path string, request R) (answer A, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	defer p.forget()
	markSent(ctx)
	answer, err = call[A](ctx, p, path, nil, body)
	// A request that found no connection was not sent.
	if dial, _ := errors.AsType[*net.OpError](err); err != nil && !isRefusal(err) && (dial == nil || dial.Op != "dial") {
		err = uncertainError{err}
	}
	return answer, err
}

// uncertainError is the failure of a change that may have been made.
type uncertainError struct{ error }

func (e uncertainError) Unwrap() error { return e.error }

func isUncertain(err error) bool {
	_, ok := errors.AsType[uncertainError](err)
	return ok
}

// isRefusal reports whether the handler has understood a request, and said no.
func isRefusal(err error) bool {
	return adminapi.StatusOf(err) >= http.StatusBadRequest && adminapi.StatusOf(err) < http.StatusInternalServerError
}

// isAbsent reports whether the process does not have what was asked about.
func isAbsent(err error) bool { return adminapi.StatusOf(err) == http.StatusNotFound }

func errorText(err error) string { return redact.Error(err, maxError) }
