package resilienthttp_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/ratelimit"
)

// with adds header names and values to req.
func with(req *http.Request, header ...string) *http.Request {
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return req
}

// bare is a response with no body, and with header names and values.
func bare(code int, header ...string) *http.Response {
	resp := response(code, http.NoBody)
	with(&http.Request{Header: resp.Header}, header...)
	return resp
}

func TestThrottlingHasItsOwnCountAndMovesNoCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		c := protect(t, resilienthttp.Options{Base: j.visits(says(429, ""))}).set("circuit.min_calls=2", "retry.budget=0")
		for range 20 {
			c.expect(get(t, nowhere), 429)
		}
		assert.Equal(t, circuit.Closed, c.stats().Circuit)
		assert.EqualValues(t, len(j.all()), c.stats().Count(events.Throttled))
		assert.Zero(t, c.stats().Count(events.AttemptFailed))
	})
}

func TestSpentQuotaHoldsBackItsOwnRequestsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent journal
		began := time.Now()
		c := protect(t, resilienthttp.Options{
			Quota: func(r *http.Request) string { return r.Header.Get("Key") },
			Base: memory(func(r *http.Request) (*http.Response, error) {
				sent.add(r.Header.Get("Key"))
				if r.Header.Get("Key") == "spent" && time.Since(began) < time.Minute {
					return bare(429, "Retry-After", "3600", "Retry-After-Ms", "60000"), nil
				}
				return bare(200), nil
			}),
		})
		post := func(key string) *http.Request { return with(request(t, http.MethodPost, nowhere, nil), "Key", key) }
		c.expect(post("spent"), 429)
		err := c.fails(post("spent"))
		require.ErrorIs(t, err, ratelimit.ErrLimited)
		assert.True(t, command.NotRun(err))
		c.expect(post("other"), 200)
		time.Sleep(59 * time.Second)
		c.expect(post("spent"), 200)
		assert.Equal(t, []string{"spent", "other", "spent"}, sent.all())
	})
}

func TestConsentResendsAPostOnlyAfterARefusal(t *testing.T) {
	answers := func(code int, header ...string) memory {
		return func(*http.Request) (*http.Response, error) { return bare(code, header...), nil }
	}
	for name, c := range map[string]struct {
		first   memory
		oneShot bool
		resent  bool
	}{
		"429":                    {first: answers(429), resent: true},
		"503 with Retry-After":   {first: answers(503, "Retry-After", "1"), resent: true},
		"judged as throttled":    {first: answers(403), resent: true},
		"503":                    {first: answers(503)},
		"500 with Retry-After":   {first: answers(500, "Retry-After", "1")},
		"408":                    {first: answers(408)},
		"timeout":                {first: stall},
		"lost connection":        {first: func(*http.Request) (*http.Response, error) { return nil, errors.New("reset") }},
		"one-shot body":          {first: answers(429), oneShot: true, resent: true},
		"529":                    {first: answers(529), resent: true},
		"AWS throttles":          {first: answers(400, "X-Amzn-ErrorType", "ThrottlingException"), resent: true},
		"told not to":            {first: answers(429, "X-Should-Retry", "false")},
		"told to, but processed": {first: answers(409, "X-Should-Retry", "true")},
	} {
		for _, consent := range []string{"none", "context", "option"} {
			synctest.Test(t, func(t *testing.T) {
				sent := 0
				cl := protect(t, resilienthttp.Options{
					ResendIfRefused: consent == "option",
					Base: memory(func(r *http.Request) (*http.Response, error) {
						assert.Equal(t, "prompt", readAll(r.Body))
						sent++
						if sent == 1 {
							return c.first(r)
						}
						return stall(r)
					}),
					Judge: func(req *http.Request, resp *http.Response, err error) error {
						if err == nil && resp.StatusCode == http.StatusForbidden {
							return command.Classified(errors.New("over the limit"), command.Throttled)
						}
						return resilienthttp.Judge(req, resp, err)
					},
				})
				req := request(t, http.MethodPost, nowhere, strings.NewReader("prompt"))
				if c.oneShot {
					req.GetBody = nil
				}
				if consent == "context" {
					req = req.WithContext(resilienthttp.ResendIfRefused(req.Context()))
				}
				_, _, _ = fetch(cl, req)
				assert.Equal(t, map[bool]int{false: 1, true: 2}[c.resent && consent != "none"], sent, "%s, %s", name, consent)
			})
		}
	}
}

func TestJudgeCanSayNeitherSuccessNorFailure(t *testing.T) {
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusInternalServerError)
		flush(w, "bad input")
	})
	c := protect(t, resilienthttp.Options{Base: s.base(), Judge: func(req *http.Request, resp *http.Response, err error) error {
		return fmt.Errorf("our fault: %w", command.Classified(resilienthttp.Judge(req, resp, err), command.Ignore))
	}}).set("circuit.min_calls=2")
	for range 5 {
		assert.Equal(t, "bad input", c.expect(get(t, s.URL), 500))
		require.Error(t, c.fails(get(t, s.URL+"/drop")))
	}
	assert.EqualValues(t, 10, s.hits.Load())
	assert.Equal(t, circuit.Closed, c.stats().Circuit)
	assert.Zero(t, c.stats().Succeeded)
}

func TestClientChoosesItsPartitionAndCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{
			Base:      memory(func(*http.Request) (*http.Response, error) { return bare(200), nil }),
			Partition: func(r *http.Request) string { return r.Header.Get("Tenant") },
			Cost:      func(*http.Request) int { return 5 },
		}).set("ratelimit.rate=0.001", "ratelimit.burst=10", "ratelimit.enabled=true")
		for _, tenant := range []string{"a", "a", "b", ""} {
			c.expect(with(get(t, nowhere), "Tenant", tenant), 200)
		}
		require.ErrorIs(t, c.fails(with(get(t, nowhere), "Tenant", "a")), ratelimit.ErrLimited)
		var names []string
		for _, p := range c.stats().Partitions {
			names = append(names, p.Name)
		}
		assert.Equal(t, []string{"a", "b", "memory.test"}, names)
	})
}
