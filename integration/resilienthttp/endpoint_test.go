package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// echo answers with all that it can see of a request.
func echo(w http.ResponseWriter, r *http.Request, _ int64) {
	fmt.Fprintln(w, r.Host+r.RequestURI, r.Header, readAll(r.Body))
}

func adds(name, value string) func(*http.Request) error {
	return func(r *http.Request) error {
		r.Header.Add(name, value)
		return nil
	}
}

// pair is a client whose endpoint "a" ranks before "b".
func pair(t *testing.T, o resilienthttp.Options, a, b resilienthttp.Endpoint) *client {
	a.Name, b.Name, b.Rank = "a", "b", 1
	o.Endpoints = []resilienthttp.Endpoint{a, b}
	c := protect(t, o)
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func TestCredentialsOfOneEndpointNeverReachAnother(t *testing.T) {
	var atA journal
	a, b := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		atA.add(fmt.Sprint(r.RequestURI, r.Header))
		w.WriteHeader(http.StatusBadGateway)
	}), serve(t, false, func(w http.ResponseWriter, r *http.Request, n int64) {
		w.Header().Set("Set-Cookie", "session=secretB")
		echo(w, r, n)
	})
	c := pair(t, resilienthttp.Options{Shared: []string{"x-tenant"}},
		resilienthttp.Endpoint{URL: a.URL + "/v1/?key=secretA", Prepare: adds("X-Signed", "secretA")},
		resilienthttp.Endpoint{URL: b.URL + "/open%2Fai?code=secretB", Prepare: adds("Api-Key", "secretB")})
	c.Jar = command.Must(cookiejar.New(nil))

	for range 2 {
		req := request(t, http.MethodPut, a.URL+"/v1/files/a%2Fb?z=1&key=secretA&a=2", strings.NewReader("text"))
		req.URL.User, req.Host = url.UserPassword("me", "secretA"), "secretA.test"
		resp := c.open(with(req, "X-Any-Name", "secretA", "Cookie", "c=secretA", "X-Tenant", "t", "If-Match", "7"))
		seen := readAll(resp.Body)
		assert.Equal(t, "b", resilienthttp.EndpointOf(resp.Response))
		assert.NotContains(t, seen, "secretA")
		assert.NotContains(t, seen, "Authorization")
		for _, want := range []string{b.Listener.Addr().String() + "/open%2Fai/files/a%2Fb?z=1&a=2&code=secretB ", "Api-Key:[secretB]", "X-Tenant:[t]", "If-Match:[7]", " text\n"} {
			assert.Contains(t, seen, want)
		}
		assert.NotContains(t, fmt.Sprint(req.URL, req.Header), "secretB")
	}
	require.NotEmpty(t, atA.all())
	for _, seen := range atA.all() {
		assert.NotContains(t, seen, "secretB")
		for _, want := range []string{"?z=1&key=secretA&a=2map", "X-Signed:[secretA]", "X-Any-Name:[secretA]", "Authorization"} {
			assert.Contains(t, seen, want)
		}
	}
}

func TestRedirectStaysWithItsEndpointAndTakesNoCredentialsAlong(t *testing.T) {
	a, cdn := serve(t, false, answer(502)), serve(t, false, echo)
	b := serve(t, false, func(w http.ResponseWriter, r *http.Request, n int64) {
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
		echo(w, r, n)
	})
	c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: a.URL}, resilienthttp.Endpoint{URL: b.URL, Prepare: adds("Api-Key", "secretB")})
	follow := func(to string) string {
		return c.expect(with(get(t, a.URL+"?to="+to), "X-Api-Key", "secretA", "Authorization", "secretA"), 200)
	}
	seen := follow("/result")
	assert.Contains(t, seen, b.Listener.Addr().String()+"/result")
	assert.Contains(t, seen, "secretB")
	assert.NotContains(t, seen, "secretA")
	assert.NotContains(t, follow(cdn.URL), "secret")
	assert.EqualValues(t, 1, cdn.hits.Load())
}

func TestRequestForAnotherPlaceIsLeftAlone(t *testing.T) {
	a, other := serve(t, false, echo), serve(t, false, echo)
	key := adds("Api-Key", "secret")
	c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: a.URL + "/v1", Prepare: key}, resilienthttp.Endpoint{URL: a.URL + "/v2", Prepare: key})
	for _, url := range []string{other.URL + "/v1", a.URL + "/v10", a.URL + "?token=1"} {
		resp := c.open(with(get(t, url), "Mine", "1"))
		seen := readAll(resp.Body)
		assert.Contains(t, seen, "Mine")
		assert.NotContains(t, seen, "secret")
		assert.Empty(t, resilienthttp.EndpointOf(resp.Response))
	}
	assert.Contains(t, c.expect(get(t, a.URL+"/v2/x"), 200), "/v1/x", "any endpoint's URL stands for the best one")
}

func TestQueryThatLooksLikeACredentialIsRefusedUnlessShared(t *testing.T) {
	s := serve(t, false, echo)
	a, b := resilienthttp.Endpoint{URL: s.URL + "/a"}, resilienthttp.Endpoint{URL: s.URL + "/b"}
	c := pair(t, resilienthttp.Options{Shared: []string{"key"}}, a, b)
	require.ErrorContains(t, c.fails(get(t, a.URL+"?API%5Fkey=1")), `"API_key" looks like a credential`)
	assert.Zero(t, s.hits.Load())
	assert.Contains(t, c.set("endpoints.drained=a").expect(get(t, a.URL+"?key=1"), 200), "/b?key=1")
}

func TestWhatMovesToAnotherEndpoint(t *testing.T) {
	refused := func(*http.Request) (*http.Response, error) {
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
	}
	throttled := func(*http.Request) (*http.Response, error) { return bare(429, "Retry-After", "16"), nil }
	for name, c := range map[string]struct {
		method, key string
		consent     bool
		atA         memory
		want        string
		raced       time.Duration
	}{
		"GET that hangs":             {method: "GET", atA: stall, want: "ab", raced: 10 * time.Second},
		"GET that is throttled":      {method: "GET", atA: throttled, want: "ab"},
		"POST that hangs":            {method: "POST", consent: true, atA: stall, want: "a"},
		"POST that never left":       {method: "POST", atA: refused, want: "ab"},
		"POST that is throttled":     {method: "POST", atA: throttled, want: "a"},
		"the same, with consent":     {method: "POST", consent: true, atA: throttled, want: "ab"},
		"keyed POST that hangs":      {method: "POST", key: "k", atA: stall, want: "aaa"},
		"keyed POST that is refused": {method: "POST", key: "k", atA: throttled, want: "ab"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var visited journal
			base := func(name string, m memory) memory {
				return func(r *http.Request) (*http.Response, error) {
					visited.add(name)
					return m(r)
				}
			}
			cl := pair(t, resilienthttp.Options{ResendIfRefused: c.consent},
				resilienthttp.Endpoint{URL: "http://a.test", Base: base("a", c.atA)},
				resilienthttp.Endpoint{URL: "http://b.test", Base: base("b", func(*http.Request) (*http.Response, error) { return bare(200), nil })})
			began := time.Now()
			_, _, err := fetch(cl, with(request(t, c.method, "http://A.test:80/", strings.NewReader("text")), "Idempotency-Key", c.key))
			assert.Equal(t, c.want, strings.Join(visited.all(), ""), name)
			assert.True(t, err != nil || time.Since(began) == c.raced, "%s waited", name)
		})
	}
}

func TestPostMovesWhenItGetsNoConnection(t *testing.T) {
	secure, b := serve(t, true, echo), serve(t, false, echo)
	hanging := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		<-t.Context().Done()
		return nil, t.Context().Err()
	}}
	for name, a := range map[string]resilienthttp.Endpoint{
		"bad certificate": {URL: secure.URL},
		"hanging dial":    {URL: secure.URL, Base: hanging},
		"failing Prepare": {URL: secure.URL, Prepare: func(*http.Request) error { return errors.New("no token") }},
	} {
		c := pair(t, resilienthttp.Options{}, a, resilienthttp.Endpoint{URL: b.URL}).set("timeout.limit=2s", "timeout.grace=10s")
		once := bodyOf("pay")
		assert.Contains(t, c.expect(request(t, http.MethodPost, a.URL, once), 200), "pay", name)
		eventually(t, func() bool { return once.closes.Load() == 1 })
	}
	assert.Zero(t, secure.hits.Load())
}

func TestPrepareMayReplaceTheBody(t *testing.T) {
	a, b := serve(t, false, answer(500)), serve(t, false, echo)
	rename := func(r *http.Request) error {
		defer r.Body.Close()
		text := strings.ToUpper(readAll(r.Body)) + "!"
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
		r.Body, r.ContentLength = command.Must(r.GetBody()), int64(len(text))
		return nil
	}
	c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: a.URL, Prepare: rename}, resilienthttp.Endpoint{URL: b.URL, Prepare: rename})
	assert.Contains(t, c.expect(request(t, http.MethodPut, a.URL, strings.NewReader("model")), 200), " MODEL!\n")
}

func TestEndpointsAreChecked(t *testing.T) {
	type list = []resilienthttp.Endpoint
	for want, endpoints := range map[string]list{
		"Endpoints[0].URL":  {{URL: "me:secret@a.test/v1"}},
		"Endpoints[1].URL":  {{URL: "https://a.test"}, {URL: "https://me:secret@b.test:port"}},
		"a Name of its own": {{URL: "https://a.test/1"}, {URL: "https://A.test/2"}},
		"no commas":         {{URL: "https://a.test", Name: "a,b"}},
		"Options.Shared":    nil,
	} {
		reg := command.NewRegistry()
		_, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "api", Endpoints: endpoints, Shared: []string{"X"}})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
		assert.Empty(t, reg.Names())
	}
}
