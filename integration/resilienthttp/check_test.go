package resilienthttp_test

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// These stand for attempts that get no status.
const (
	lost = -iota
	late
	undialled
)

func TestWriteThatMayHaveSucceededIsNeverReportedAsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		method, key string
		codes       []int
		unknown     bool
	}{
		"conditional PUT":      {method: "PUT", codes: []int{lost, 412}, unknown: true},
		"DELETE":               {method: "DELETE", codes: []int{late, 404}, unknown: true},
		"after a gateway":      {method: "PUT", codes: []int{504, 400}, unknown: true},
		"throttled to the end": {method: "PUT", codes: []int{lost, 429, 429}, unknown: true},
		"key still in use":     {method: "POST", key: "k", codes: []int{late, 409, 409}, unknown: true},
		"key no longer in use": {method: "POST", key: "k", codes: []int{late, 409, 201}},
		"true conflict":        {method: "POST", key: "k", codes: []int{409}},
		"first never left":     {method: "PUT", codes: []int{undialled, 412}},
		"first was throttled":  {method: "DELETE", codes: []int{429, 404}},
		"last is no refusal":   {method: "PUT", codes: []int{lost, 500, 503}},
		"read":                 {method: "GET", codes: []int{lost, 404}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			last := bodyOf("text")
			cl := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				n := int(sent.Add(1))
				switch code := c.codes[n-1]; {
				case code == lost:
					return nil, errors.New("connection reset")
				case code == late:
					return stall(r)
				case code == undialled:
					return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
				case n == len(c.codes):
					return response(code, last), nil
				default:
					return bare(code), nil
				}
			})})
			code, _, err := fetch(cl, with(request(t, c.method, nowhere, strings.NewReader("text")), "Idempotency-Key", c.key))
			if c.unknown {
				require.ErrorIs(t, err, resilienthttp.ErrOutcomeUnknown, name)
				var refusal *resilienthttp.StatusError
				require.ErrorAs(t, err, &refusal, name)
				code = refusal.Code
				assert.EqualValues(t, 1, cl.stats().Failed, name)
			} else {
				require.NoError(t, err, name)
			}
			assert.Equal(t, c.codes[len(c.codes)-1], code, name)
			assert.EqualValues(t, len(c.codes), sent.Load(), name)
			assert.EqualValues(t, 1, last.closes.Load(), name)
		})
	}
}

func TestRefusedHedgeWaitsForTheFirstAttempt(t *testing.T) {
	for _, first := range []int{204, 404, late} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				if sent.Add(1) > 1 {
					return bare(404), nil
				} else if first == late {
					return stall(r)
				}
				time.Sleep(time.Second)
				return bare(first), nil
			})}).set("hedge.enabled=true", "hedge.delay=10ms")
			code, _, err := fetch(c, request(t, http.MethodDelete, nowhere, nil))
			assert.EqualValues(t, 1, c.stats().Count(events.Hedged))
			if first == late {
				require.ErrorIs(t, err, resilienthttp.ErrOutcomeUnknown)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, first, code)
		})
	}
}

func TestKeyThatNetHTTPItselfSentTwiceIsSentAgainAfter409(t *testing.T) {
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, n int64) {
		readAll(r.Body)
		if n == 2 {
			panic(http.ErrAbortHandler) // on a connection that has been used before
		}
		w.WriteHeader(map[int64]int{1: 200, 3: 409, 4: 201}[n])
	})
	c := s.protected(t)
	c.expect(get(t, s.URL), 200)
	c.expect(with(request(t, http.MethodPost, s.URL, strings.NewReader("pay")), "Idempotency-Key", "k"), 201)
	assert.EqualValues(t, 1, c.stats().Count(events.Retrying))
}
