package resilienthttp_test

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func dead(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
}

func post(t *testing.T, url string) *http.Request {
	return request(t, http.MethodPost, url, strings.NewReader("text"))
}

func TestUnauthorizedMovesOnlyWithConsentAndNoCredentialOfTheCallers(t *testing.T) {
	for name, c := range map[string]struct {
		query     string
		header    []string
		user      *url.Userinfo
		noConsent bool
		moves     bool
	}{
		"plain":               {moves: true},
		"standard headers":    {header: []string{"Accept", "*/*", "X-Stainless-Lang", "go", "X-Tenant", "t"}, query: "page=2", moves: true},
		"idempotency key":     {header: []string{"Idempotency-Key", "k"}, moves: true},
		"the endpoint's key":  {query: "code=ours", moves: true},
		"no consent":          {noConsent: true},
		"bearer":              {header: []string{"Authorization", "Bearer bad"}},
		"cookie":              {header: []string{"Cookie", "s=bad"}},
		"any other header":    {header: []string{"X-Whatever", "bad"}},
		"a shared credential": {header: []string{"X-Api-Key", "bad"}},
		"a shared parameter":  {query: "sig=bad"},
		"in place of ours":    {query: "code=bad"},
		"password":            {user: url.UserPassword("me", "bad")},
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			synctest.Test(t, func(t *testing.T) {
				var j journal
				cl := pair(t, resilienthttp.Options{ResendIfRefused: !c.noConsent, Shared: []string{"X-Tenant", "X-Api-Key", "sig"}},
					resilienthttp.Endpoint{URL: "http://a.test?code=ours", Base: j.visits(says(401, "denied"))},
					resilienthttp.Endpoint{URL: "http://b.test", Base: j.visits(says(200, "served")), Prepare: adds("Authorization", "good")})
				req := with(request(t, method, "http://a.test?"+c.query, bodyOf("text")), c.header...)
				req.URL.User = c.user
				_, text, err := fetch(cl, req)
				require.NoError(t, err, name)
				assert.Equal(t, map[bool]string{true: "ab served", false: "a denied"}[c.moves], j.String()+" "+text, name)
			})
		}
	}
}

// equals is a client with endpoints "a", "b" and so on, all of one rank.
func equals(t *testing.T, o resilienthttp.Options, bases ...memory) (*client, *journal) {
	j := new(journal)
	for i, base := range bases {
		o.Endpoints = append(o.Endpoints, resilienthttp.Endpoint{URL: "http://" + string(rune('a'+i)) + ".test", Base: j.visits(base)})
	}
	return protect(t, o), j
}

func slowly(d time.Duration, next memory) memory {
	return func(r *http.Request) (*http.Response, error) {
		time.Sleep(d)
		return next(r)
	}
}

func TestUnauthorizedEverywhereMovesOnceAndBlamesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		denies := slowly(100*time.Millisecond, says(401, "denied"))
		c, j := equals(t, resilienthttp.Options{ResendIfRefused: true}, denies, denies, denies)
		for i := range 100 {
			assert.Equal(t, "denied", c.expect(post(t, "http://a.test"), 401))
			require.Len(t, j.all(), 2*(i+1))
		}
		assert.Zero(t, c.stats().Streams)
	})
}

func TestUnprocessedRequestMovesWithRetryOff(t *testing.T) {
	for name, c := range map[string]struct {
		method string
		atA    memory
		moves  bool
	}{
		"never sent":     {"POST", dead, true},
		"throttled":      {"POST", says(429, ""), true},
		"overloaded":     {"POST", says(529, ""), true},
		"read, refused":  {"GET", says(503, "", "Retry-After", "1"), true},
		"read, a 500":    {"GET", says(500, ""), false},
		"write, unknown": {"POST", says(503, ""), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl, j := failingOver(t, resilienthttp.Options{ResendIfRefused: true}, c.atA)
			_, _, _ = fetch(cl.set("retry.enabled=false"), request(t, c.method, "http://a.test", bodyOf("text")))
			assert.Equal(t, map[bool]string{true: "ab", false: "a"}[c.moves], j.String(), name)
		})
	}
}

func TestHealthCheckBringsAnEndpointBackAndNoCallIsAProbe(t *testing.T) {
	for path, want := range map[string]string{"models": "http://a.test/v1/models?key=k", "/healthz?deep=1": "http://a.test/healthz?deep=1&key=k"} {
		synctest.Test(t, func(t *testing.T) {
			var well atomic.Bool
			var checks atomic.Int64
			c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{
				URL: "http://a.test/v1?key=k", HealthCheck: path, Prepare: adds("Api-Key", "a"),
				Base: memory(func(r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodGet {
						checks.Add(1)
						assert.Equal(t, want+" a", r.URL.String()+" "+r.Header.Get("Api-Key"))
					}
					return bare(map[bool]int{false: 500, true: 200}[well.Load()]), nil
				}),
			}, resilienthttp.Endpoint{URL: "http://b.test", Base: says(200, "")})
			var n tally
			for range 300 {
				n.call(c, post(t, "http://a.test/v1/orders"), time.Minute)
				time.Sleep(2 * time.Second)
			}
			assert.GreaterOrEqual(t, n.succeeded.Load(), int64(295), "only its first few failures are lost")
			assert.Positive(t, checks.Load())
			well.Store(true)
			for range 30 {
				c.expect(post(t, "http://a.test/v1/orders"), 200)
				time.Sleep(2 * time.Second)
			}
			assert.Equal(t, "a", resilienthttp.EndpointOf(c.open(post(t, "http://a.test/v1/orders")).Response))
		})
	}
}

func TestHealthCheckElsewhereIsRefused(t *testing.T) {
	for _, path := range []string{"http://b.test/healthz", "//b.test", "%"} {
		_, err := resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{
			Name: "api", Endpoints: []resilienthttp.Endpoint{{URL: "http://a.test", HealthCheck: path}},
		})
		require.ErrorContains(t, err, "Endpoints[0].HealthCheck", path)
	}
}

func TestQuickRefusalDoesNotDrawTheCalls(t *testing.T) {
	for _, consent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			serves := slowly(time.Second, says(200, ""))
			c, j := equals(t, resilienthttp.Options{ResendIfRefused: consent}, slowly(10*time.Millisecond, says(401, "")), serves, serves)
			var n tally
			var calls sync.WaitGroup
			for range 600 {
				calls.Go(func() { n.call(c, post(t, "http://a.test"), time.Minute) })
				time.Sleep(100 * time.Millisecond)
			}
			calls.Wait()
			drawn := strings.Count(j.String(), "a")
			t.Logf("consent %v: it drew %d, and %d succeeded", consent, drawn, n.succeeded.Load())
			assert.LessOrEqual(t, drawn, map[bool]int{false: 220, true: 60}[consent])
			assert.True(t, !consent || n.succeeded.Load() == 600)
		})
	}
}

func TestFewWritesAreLostAsProbesOfADeadEndpoint(t *testing.T) {
	for name, broken := range map[string]memory{"500": says(500, ""), "hang": stall} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := failingOver(t, resilienthttp.Options{}, broken)
			c.set("timeout.limit=auto")
			var n tally
			var calls sync.WaitGroup
			for range 300 {
				calls.Go(func() { n.call(c, post(t, "http://a.test"), 30*time.Second) })
				time.Sleep(2 * time.Second)
			}
			calls.Wait()
			t.Logf("%s: %d of 300 succeeded", name, n.succeeded.Load())
			assert.GreaterOrEqual(t, n.succeeded.Load(), int64(300-300/20-5), "%s: one in twenty, and its first few failures", name)
		})
	}
}

func TestEndpointsWhoseCallsTakeMinutesRefuseNone(t *testing.T) {
	for _, how := range [][2]string{{"POST", "auto"}, {"POST", "10m"}, {"PUT", "auto"}, {"GET", "auto"}} {
		synctest.Test(t, func(t *testing.T) {
			method, limit := how[0], how[1]
			c := pair(t, resilienthttp.Options{Base: memory(obliging)}, resilienthttp.Endpoint{URL: "http://a.test"}, resilienthttp.Endpoint{URL: "http://b.test"})
			c.set("timeout.limit=" + limit)
			var n tally
			var calls sync.WaitGroup
			for range 120 {
				calls.Go(func() { n.call(c, with(request(t, method, "http://a.test", nil), "Takes", "4m"), 5*time.Minute) })
				time.Sleep(5 * time.Second)
			}
			calls.Wait()
			assert.EqualValues(t, 120, n.succeeded.Load(), how)
		})
	}
}
