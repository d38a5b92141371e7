package resilienthttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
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

// lettered returns a word for n that is not taken for an id.
func lettered(n int64) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))
}

func TestRoutesOfOneLimitShareAPace(t *testing.T) {
	for _, routes := range []int64{1, 10, 300, 1e9} {
		synctest.Test(t, func(t *testing.T) {
			const seconds = 600
			s := newSink()
			c := untuned(t, s)
			var n tally
			var next atomic.Int64
			work(20, seconds*time.Second, func(int) { n.call(c, post(t, nowhere+lettered(next.Add(1)%routes)), time.Minute) })
			t.Logf("%d routes: %d sent, %d accepted", routes, s.sent.Load(), s.accepted.Load())
			assert.GreaterOrEqual(t, s.accepted.Load(), int64(0.9*10*seconds), routes)
			assert.LessOrEqual(t, float64(s.sent.Load()), 1.3*float64(s.accepted.Load()), routes)
		})
	}
}

func TestPaceOfOneRouteHoldsUpNoRouteThatIsNeverThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSink()
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/search" {
				return s.RoundTrip(r)
			}
			return obliging(r)
		}))
		var searches, others tally
		var calls sync.WaitGroup
		for i := range 6000 {
			calls.Go(func() { searches.call(c, get(t, nowhere+"search"), 5*time.Second) })
			if i%20 == 0 {
				calls.Go(func() { others.call(c, get(t, nowhere+"repos"), 20*time.Millisecond) })
			}
			time.Sleep(10 * time.Millisecond)
		}
		calls.Wait()
		assert.Equal(t, others.calls.Load(), others.succeeded.Load())
		assert.LessOrEqual(t, float64(s.sent.Load()), 1.3*float64(s.accepted.Load()))
	})
}

func TestBothEndpointsKeepAPaceOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newSink(), newSink()
		c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: "http://a.test", Base: a}, resilienthttp.Endpoint{URL: "http://b.test", Base: b})
		var n tally
		work(20, time.Minute, func(int) { n.call(c, post(t, "http://a.test"), time.Minute) })
		for _, s := range []*sink{a, b} {
			assert.GreaterOrEqual(t, s.accepted.Load(), int64(0.9*10*60))
			assert.LessOrEqual(t, float64(s.sent.Load()), 1.3*float64(s.accepted.Load()))
		}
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
