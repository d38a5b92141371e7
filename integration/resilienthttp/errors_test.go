package resilienthttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestErrorsOfARuleAndAFallbackPutNoSecretInEvents(t *testing.T) {
	s := serve(t, false, answer(503))
	mirror := serve(t, false, func(http.ResponseWriter, *http.Request, int64) { panic(http.ErrAbortHandler) })
	c := protect(t, resilienthttp.Options{
		Base: s.base(),
		Judge: func(req *http.Request, resp *http.Response, _ error) error {
			return fmt.Errorf("%s answered %d", req.URL, resp.StatusCode)
		},
		Fallback: func(req *http.Request, _ error) (*http.Response, error) {
			return mirror.Client().Do(get(t, mirror.URL+req.URL.RequestURI()))
		},
	})
	var seen journal
	defer c.reg.Events().Observe(func(_ context.Context, e events.Event) { seen.add(fmt.Sprint(e.Err)) })()

	err := c.fails(get(t, s.URL+"/report?token=secret"))
	var ofMirror *url.Error
	require.ErrorAs(t, err.(*url.Error).Err, &ofMirror) //nolint:errorlint // the client's own wrapper
	text := strings.Join(seen.all(), "\n")
	assert.Contains(t, text, s.URL+"/report answered 503")
	assert.Contains(t, text, mirror.URL+"/report")
	assert.NotContains(t, text, "secret")
}

// problems is an error that == cannot compare.
type problems []string

func (p problems) Error() string { return strings.Join(p, ", ") }

func TestFallbackMayDeclineAnErrorOfAnyType(t *testing.T) {
	s := serve(t, false, answer(400))
	c := protect(t, resilienthttp.Options{
		Base:  s.base(),
		Judge: func(*http.Request, *http.Response, error) error { return problems{"no name"} },
		Fallback: func(_ *http.Request, cause error) (*http.Response, error) {
			assert.ErrorAs(t, cause, new(problems))
			return nil, cause
		},
	})
	assert.NotPanics(t, func() { c.expect(request(t, http.MethodPost, s.URL, nil), 400) })
}
