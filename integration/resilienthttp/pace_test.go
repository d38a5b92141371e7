package resilienthttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/resilient/resilient/integration/resilienthttp"
)

// sink takes 10 requests a second, and answers the rest with a 429 that names no wait.
type sink struct {
	limit          *rate.Limiter
	sent, accepted atomic.Int64
}

func newSink() *sink { return &sink{limit: rate.NewLimiter(10, 10)} }

func (s *sink) RoundTrip(r *http.Request) (*http.Response, error) {
	s.sent.Add(1)
	time.Sleep(10 * time.Millisecond)
	if r.Body != nil {
		r.Body.Close()
	}
	if !s.limit.Allow() {
		return bare(429), nil
	}
	s.accepted.Add(1)
	return bare(200), nil
}

// keyed are the ways to put a key on request n, among what is new in each request.
var keyed = map[string]func(req *http.Request, key string, n int64){
	"bearer": func(req *http.Request, key string, n int64) {
		with(req, "Authorization", "Bearer "+key, "X-Request-Id", fmt.Sprint(n))
	},
	"own header": func(req *http.Request, key string, n int64) {
		with(req, "X-Shopify-Access-Token", key, "Idempotency-Key", fmt.Sprint(n))
	},
	"account": func(req *http.Request, key string, _ int64) {
		with(req, "Authorization", "ours", "Stripe-Account", key)
	},
	"AWS": func(req *http.Request, key string, n int64) {
		with(req, "Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20260301/eu-west-1/sqs/aws4_request, Signature=%d", key, n))
	},
	"query": func(req *http.Request, key string, n int64) {
		req.URL.RawQuery = fmt.Sprintf("api_key=%s&pageToken=%d", key, n)
	},
	"path": func(req *http.Request, key string, n int64) {
		req.URL.Path = fmt.Sprintf("/bot1234567890:AAH4x7Qp%s/%d", key, n)
	},
	"host": func(req *http.Request, key string, _ int64) { req.URL.Host = key + ".test" },
}

func TestPaceIsLearnedForEachKeyAndSlowsNoOther(t *testing.T) {
	for name, put := range keyed {
		synctest.Test(t, func(t *testing.T) {
			const seconds = 60
			s := newSink()
			c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
				if strings.Contains(fmt.Sprint(r.URL, r.Header), "spent") {
					return s.RoundTrip(r)
				}
				return after(r, 50*time.Millisecond)
			}))
			var n tally
			work(21, seconds*time.Second, func(worker int) {
				req, began := request(t, http.MethodPost, nowhere, nil), time.Now()
				put(req, map[bool]string{true: "fresh", false: "spent"}[worker == 0], n.calls.Load())
				n.call(c, req, time.Minute)
				if worker == 0 {
					require.Equal(t, 50*time.Millisecond, time.Since(began), name)
				}
			})
			t.Logf("%s: %d sent, %d accepted", name, s.sent.Load(), s.accepted.Load())
			assert.GreaterOrEqual(t, s.accepted.Load(), int64(0.9*10*seconds), name)
			assert.LessOrEqual(t, float64(s.sent.Load()), 1.3*float64(s.accepted.Load()), name)
		})
	}
}

func TestClientsOfOneNameWhoseBasesAddTheKeyKeepTheirOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent := untuned(t, newSink())
		fresh, err := resilienthttp.NewClient(spent.reg, resilienthttp.Options{Name: "api", Base: memory(obliging)})
		require.NoError(t, err)
		var n tally
		work(21, 10*time.Second, func(worker int) {
			req, began := request(t, http.MethodPost, nowhere, nil), time.Now()
			if worker > 0 {
				n.call(spent, req, time.Minute)
				return
			}
			_, _, err := fetch(fresh, req)
			require.NoError(t, err)
			require.Equal(t, 10*time.Millisecond, time.Since(began))
		})
	})
}

func TestLasting429StaysAnErrorAndItsPaceLifts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var healed atomic.Bool
		c := untuned(t, memory(func(*http.Request) (*http.Response, error) {
			time.Sleep(10 * time.Millisecond)
			return bare(map[bool]int{false: 429, true: 200}[healed.Load()]), nil
		}))
		var n tally
		work(5, time.Minute, func(int) {
			began := time.Now()
			n.call(c, request(t, http.MethodPost, nowhere, nil), time.Hour)
			require.LessOrEqual(t, time.Since(began), 31*time.Second)
		})
		assert.Greater(t, n.calls.Load(), int64(300))
		healed.Store(true)
		work(5, time.Minute, func(int) { n.call(c, request(t, http.MethodPost, nowhere, nil), time.Hour) })
		began := time.Now()
		c.learn(http.MethodPost, "")
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestWaitForOneRouteRefusesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/search" {
				return bare(403, "Retry-After", "3600"), nil
			}
			return obliging(r)
		}))
		c.learn(http.MethodGet, "repos")
		c.expect(get(t, nowhere+"search"), 403)
		began := time.Now()
		c.learn(http.MethodGet, "repos")
		assert.Less(t, time.Since(began), 10*time.Second)
	})
}

func TestThrottledEndpointIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSink()
		c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: "http://a.test", Base: s}, resilienthttp.Endpoint{URL: "http://b.test", Base: memory(obliging)})
		var n tally
		work(2, 30*time.Second, func(int) { n.call(c, request(t, http.MethodPost, "http://a.test", nil), time.Minute) })
		t.Logf("%d of %d; %d sent, %d accepted", n.succeeded.Load(), n.calls.Load(), s.sent.Load(), s.accepted.Load())
		assert.Greater(t, n.succeeded.Load(), int64(5500), "of the 6,000 that there is time for")
	})
}
