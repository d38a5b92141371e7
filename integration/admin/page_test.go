package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMountsUnderAnyPrefix(t *testing.T) {
	h := newFixture(t).handler
	for _, test := range []struct {
		pattern, strip, open string
	}{
		{"/", "", "/"},
		{"/admin/", "", "/admin"},
		{"/admin/", "/admin", "/admin/"},
		{"/admin/", "/admin/", "/admin/?from=alert"},
		{"/", "/debug/resilient", "/debug/resilient"},
		{"/api/", "", "/api/"},
		{"/api/v1/ops/", "", "/api/v1/ops"},
		{"/", "", "/a%20b/c:d"},
	} {
		t.Run(test.open+" less "+test.strip, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.Handle(test.pattern, http.StripPrefix(test.strip, h))
			server := httptest.NewServer(mux)
			defer server.Close()

			// Like a browser, resolve each address against the one before.
			r := httptest.NewRequest(http.MethodGet, server.URL, nil)
			for _, step := range [][2]string{{test.open, "text/html"}, {"app.js", "text/javascript"}, {"base.css", "text/css"}, {"api/v1/status", "application/json"}} {
				address, err := r.URL.Parse(step[0])
				require.NoError(t, err)
				response, err := server.Client().Do(&http.Request{URL: address, Header: http.Header{"Accept": {step[1]}}})
				require.NoError(t, err)
				body, _ := io.ReadAll(response.Body)
				require.NoError(t, response.Body.Close())
				require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", address, body)
				assert.Contains(t, response.Header.Get("Content-Type"), step[1])
				r = response.Request
			}
		})
	}
}

func TestPageMayLoadOnlyItsOwnFilesAndCannotBeFramed(t *testing.T) {
	f := newFixture(t)
	policy := f.do(http.MethodGet, "", "").Header().Get("Content-Security-Policy")
	assert.Contains(t, policy, "default-src 'none'")
	assert.Contains(t, policy, "frame-ancestors 'none'")
	assert.NotContains(t, policy, "unsafe")
	for _, path := range []string{"missing.js", "..", "../page.go", "%2e%2e%2fpage.go"} {
		assert.Equal(t, http.StatusNotFound, f.do(http.MethodGet, path, "").Code, path)
	}
}
