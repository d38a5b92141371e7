package operate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/adminapi"
)

const (
	adminTimeout   = 10 * time.Second
	maxAdminAnswer = 64 << 20 // a status of 10,000 commands is a tenth of this
)

// adminClient talks to a program's admin handler.
type adminClient struct{ address string }

func (c *adminClient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.address, "addr", "a", "", "`URL` where the program serves its admin handler (or $RESILIENT_ADDR)")
	cli.CompleteFlag(cmd, "addr")
}

// base returns the handler's URL. Its errors quote nothing, since the address may hold a password.
func (c *adminClient) base() (*url.URL, error) {
	const example = "such as http://localhost:8080/admin"
	address := strings.TrimSpace(cmp.Or(c.address, os.Getenv("RESILIENT_ADDR")))
	if address == "" {
		return nil, errors.New("no address: pass --addr or set RESILIENT_ADDR to the URL of the program's admin handler, " + example)
	}
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the address is not an HTTP URL: use one " + example)
	}
	u.RawQuery, u.Fragment = "", "" // as copied from a browser that shows the dashboard
	return u, nil
}

// apiError is an answer of the handler other than 200.
type apiError struct {
	status int
	reason string
}

func (r apiError) Error() string { return r.reason }

// adminHTTP follows no redirect, which would take the token along and turn a change into a read.
var adminHTTP = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// open sends a GET, or with a body a POST, and returns the body of a 200.
func (c *adminClient) open(ctx context.Context, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	base, err := c.base()
	if err != nil {
		return nil, err
	}
	u, method := base.JoinPath(path), http.MethodGet
	if u.RawQuery, base.User = query.Encode(), nil; body != nil {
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
	if token := strings.TrimSpace(os.Getenv("RESILIENT_TOKEN")); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := adminHTTP.Do(req)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%v did not answer in time", base)
	case err != nil:
		return nil, fmt.Errorf("cannot reach %v: %w", base, errors.Unwrap(err))
	case resp.StatusCode != http.StatusOK:
		defer resp.Body.Close()
		return nil, responseError(resp, base)
	}
	return resp.Body, nil
}

func responseError(resp *http.Response, base *url.URL) error {
	var problem adminapi.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, adminapi.MaxBody)).Decode(&problem) != nil || problem.Error == "" {
		if to, err := resp.Location(); err == nil {
			return fmt.Errorf("%v redirects to %s://%s%s: give the address that answers", base, to.Scheme, to.Host, to.EscapedPath())
		}
		return fmt.Errorf("%v answered %d %s: is that where the admin handler is mounted?", base, resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	refusal := apiError{resp.StatusCode, problem.Error}
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return fmt.Errorf("%w (this tool sends $RESILIENT_TOKEN)", refusal)
	case http.StatusNotFound, http.StatusUnprocessableEntity:
		return cli.Failure{Err: refusal}
	}
	return refusal
}

// callAdmin makes one request and decodes its answer.
func callAdmin[T any](ctx context.Context, c *adminClient, path string, query url.Values, body []byte) (answer T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r, err := c.open(ctx, path, query, body)
	if err != nil {
		return answer, err
	}
	defer r.Close()
	if err := json.NewDecoder(io.LimitReader(r, maxAdminAnswer)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%w: %w", errNotAdmin, err)
	}
	return answer, nil
}

var errNotAdmin = errors.New("the answer is cut off, or not from an admin handler: check the address and its path")

func (c *adminClient) status(ctx context.Context, filter string) (adminapi.Status, error) {
	status, err := callAdmin[adminapi.Status](ctx, c, adminapi.PathStatus, url.Values{"filter": {filter}}, nil)
	if err == nil && status.Time.IsZero() {
		err = errNotAdmin
	}
	return status, err
}

func (c *adminClient) settings(ctx context.Context, scope config.Scope) (adminapi.Settings, error) {
	query := url.Values{"name": {scope.Name}, "is_group": {strconv.FormatBool(scope.IsGroup)}}
	return requireSettings(callAdmin[adminapi.Settings](ctx, c, adminapi.PathSettings, query, nil))
}

// postChange posts a request, and returns the settings that are then in force.
func postChange[R any](ctx context.Context, c *adminClient, path string, request R) (adminapi.Settings, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return adminapi.Settings{}, err
	}
	return requireSettings(callAdmin[adminapi.Settings](ctx, c, path, nil, body))
}

// requireSettings keeps a server that answers 200 to everything from passing for a change made.
func requireSettings(s adminapi.Settings, err error) (adminapi.Settings, error) {
	if err == nil && len(s.Settings) == 0 {
		err = errNotAdmin
	}
	return s, err
}

// names returns those of the program's commands and groups.
func (c *adminClient) names(ctx context.Context) (names []string, _ error) {
	status, err := c.status(ctx, "")
	for _, command := range status.Commands {
		names = append(names, command.Name, command.Group)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
