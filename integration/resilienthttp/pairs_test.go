package resilienthttp_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// This file has places where two features meet.

func TestEachHopOfARedirectIsRacedAndTheWriteBeforeItIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var orders, looks atomic.Int64
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost {
				orders.Add(1)
				time.Sleep(time.Minute)
				return bare(303, "Location", "/orders/7"), nil
			}
			if looks.Add(1) == 1 {
				return stall(r)
			}
			return says(200, "placed")(r)
		}))
		assert.Equal(t, "placed", c.expect(post(t, nowhere), 200))
		assert.EqualValues(t, 1, orders.Load())
		assert.EqualValues(t, 2, looks.Load())
	})
}

func TestRedirectOfARacesWinnerGoesToItsEndpointWithItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		c := pair(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			j.add(r.URL.String() + " " + r.Header.Get("Authorization") + r.Referer())
			switch {
			case r.URL.Host == "a.test":
				return stall(r)
			case r.URL.Path == "/old":
				return bare(302, "Location", "/new?"+r.URL.RawQuery), nil
			}
			return bare(200), nil
		})}, resilienthttp.Endpoint{URL: "http://a.test?key=a"}, resilienthttp.Endpoint{URL: "http://b.test?key=b"})
		c.expect(with(get(t, "http://a.test/old"), "Authorization", "for-a"), 200)
		assert.Equal(t, []string{"http://a.test/old?key=a for-a", "http://b.test/old?key=b ", "http://b.test/new?key=b "}, j.all())
	})
}

func TestKeptBodyFollowsAFailOverWhole(t *testing.T) {
	payload := string(noise(200_000))
	synctest.Test(t, func(t *testing.T) {
		c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: "http://a.test", Base: memory(func(r *http.Request) (*http.Response, error) {
			_, _ = io.CopyN(io.Discard, r.Body, 70_000)
			return bare(503), nil
		})}, resilienthttp.Endpoint{URL: "http://b.test", Base: memory(func(r *http.Request) (*http.Response, error) {
			return response(200, io.NopCloser(strings.NewReader(readAll(r.Body)))), nil
		})})
		req := with(request(t, http.MethodPut, "http://a.test", bodyOf(payload)), "Amz-Sdk-Request", "attempt=2; max=3")
		assert.Equal(t, payload, c.expect(req, 200))
	})
}

func TestCallsThatFailAtDeadEndpointsReachTheLastAtAnyRate(t *testing.T) {
	for name, c := range map[string]struct {
		method string
		broken memory
	}{"reads that get 500": {"GET", says(500, "")}, "reads that hang": {"GET", stall}, "writes that are never sent": {"POST", dead}} {
		synctest.Test(t, func(t *testing.T) {
			client := command.Must(resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{Name: "api", Endpoints: []resilienthttp.Endpoint{
				{URL: "http://a.test", Base: c.broken},
				{URL: "http://b.test", Base: c.broken},
				{URL: "http://c.test", Base: c.broken},
				{URL: "http://d.test", Base: memory(obliging), Rank: 1},
			}}))
			for i := range 300 {
				code, _, err := fetch(client, within(t, request(t, c.method, "http://a.test", nil), 2*time.Minute))
				require.NoError(t, err, "%s: call %d", name, i)
				require.Equal(t, 200, code, "%s: call %d", name, i)
				time.Sleep(2 * time.Second)
			}
		})
	}
}

func TestBodyThatNeverStartsCountsAgainstItsHostUnderADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) { return response(200, silentBody(r, "")), nil }))
		for range 30 {
			_ = c.fails(within(t, get(t, nowhere), time.Minute))
		}
		assert.NotEqual(t, "closed", c.stats().Circuit.String())
	})
}
