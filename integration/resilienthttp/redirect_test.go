package resilienthttp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/ratelimit"
)

func TestRejectedRedirectDoesNotSayThatTheRequestNeverRan(t *testing.T) {
	for _, code := range []int{301, 302, 303, 307, 308} {
		s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) { http.Redirect(w, r, "/orders/7", code) })
		c := s.protected(t, "ratelimit.rate=0.001", "ratelimit.burst=1", "ratelimit.enabled=true")
		for _, placed := range []bool{true, false} {
			err := c.fails(request(t, http.MethodPost, s.URL, strings.NewReader("order")))
			require.ErrorIs(t, err, ratelimit.ErrLimited)
			assert.Equal(t, !placed, command.NotRun(err), code)
		}
		assert.EqualValues(t, 1, s.hits.Load())
	}
}

func TestFallbackIsNotToldThatARedirectedRequestNeverRan(t *testing.T) {
	var notRun []bool
	c := protect(t, resilienthttp.Options{Base: says(303, "", "Location", "/7"), Fallback: func(_ *http.Request, cause error) (*http.Response, error) {
		notRun = append(notRun, command.NotRun(cause))
		return nil, cause
	}}).set("ratelimit.rate=0.001", "ratelimit.burst=1", "ratelimit.enabled=true")
	for range 2 {
		require.ErrorIs(t, c.fails(post(t, nowhere)), ratelimit.ErrLimited)
	}
	assert.Equal(t, []bool{false, true}, notRun)
	assert.Zero(t, c.stats().Count(events.FallbackFailed), "it declined")
}

func TestContextThatEndsBeforeARedirectDoesNotSaySoEither(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) { return bare(303, "Location", "/7"), nil })})
	c.CheckRedirect = func(*http.Request, []*http.Request) error {
		cancel(os.ErrClosed)
		return nil
	}
	err := c.fails(request(t, http.MethodPost, nowhere, nil).WithContext(ctx))
	require.ErrorIs(t, err, context.Canceled)
	assert.False(t, command.NotRun(err))
}

func TestRejectedRetryOfAnSDKDoesNotSaySoEither(t *testing.T) {
	c := protect(t, resilienthttp.Options{Base: memory(stall)}).set("circuit.mode=force_open")
	for header, first := range map[[2]string]bool{
		{"X-Stainless-Retry-Count", "0"}: true, {"Amz-Sdk-Request", "attempt=1; max=3"}: true,
		{"X-Stainless-Retry-Count", "1"}: false, {"Amz-Sdk-Request", "attempt=2; max=3"}: false,
	} {
		assert.Equal(t, first, command.NotRun(c.fails(with(request(t, http.MethodPost, nowhere, nil), header[:]...))), header)
	}
}

func TestDoubtAboutAWriteFollowsItsRedirect(t *testing.T) {
	for _, first := range []int{504, 429} {
		var sent atomic.Int64
		c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
			return bare([]int{first, 307, 308, 404}[sent.Add(1)-1], "Location", "/moved"), nil
		})})
		_, _, err := fetch(c, request(t, http.MethodDelete, nowhere, nil))
		assert.Equal(t, first == 504, errors.Is(err, resilienthttp.ErrOutcomeUnknown), "%d: %v", first, err)
	}
}

// twice sends a request again if it fails, as a wrapper with retries of its own does.
type twice struct{ http.RoundTripper }

func (w twice) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.RoundTripper.RoundTrip(req)
	if err != nil {
		return w.RoundTripper.RoundTrip(req)
	}
	return resp, nil
}

func TestFailedDialAfterARequestHasArrivedProvesNothing(t *testing.T) {
	for _, who := range []string{"net/http", "a wrapper"} {
		var dials atomic.Int64
		a, b := serve(t, false, func(_ http.ResponseWriter, r *http.Request, _ int64) {
			if r.Method == http.MethodPost {
				panic(http.ErrAbortHandler)
			}
		}), serve(t, false, echo)
		a.base().DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if dials.Add(1) > 1 {
				return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		base, req := http.RoundTripper(twice{a.base()}), request(t, http.MethodPost, a.URL, nil)
		if who == "net/http" {
			base, req = a.base(), with(req, "Idempotency-Key", "k")
		}
		c := pair(t, resilienthttp.Options{}, resilienthttp.Endpoint{URL: a.URL, Base: base}, resilienthttp.Endpoint{URL: b.URL})
		c.expect(get(t, a.URL), 200)
		assert.False(t, command.NotRun(c.fails(req)), who)
		assert.EqualValues(t, 2, a.hits.Load(), who)
		assert.Zero(t, b.hits.Load(), who)
	}
}

// Each place redirects to the next one of a tour, and keeps the query.
func TestKeyInAQueryStaysWithItsEndpointThroughRedirects(t *testing.T) {
	const a, b, besideB, cdn = "http://a.test/v1/x", "http://b.test/pathB/x", "http://b.test/files/x", "http://cdn.test/x"
	wants := map[string]string{a: "key=secretA&page=2", b: "key=secret+B&page=2&sig=secretB", besideB: "key=secret+B&page=2&sig=secretB", cdn: "page=2"}
	for _, tour := range [][]string{{a, b}, {a, a}, {a, cdn}, {a, b, a}, {b, a}, {b, b, a}, {b, cdn, a}, {b, besideB, a}, {b, besideB, besideB, cdn}} {
		for _, query := range []string{"?page=2", "?page=2&key=secretA"} {
			visits := 0
			c := pair(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				place, _, _ := strings.Cut(r.URL.String(), "?")
				assert.Equal(t, tour[visits], place)
				assert.Equal(t, wants[place], r.URL.Query().Encode(), "%s of %v", place, tour)
				assert.NotRegexp(t, "secret|pathB", fmt.Sprint(r.Header), "%s of %v", place, tour)
				if visits++; visits == len(tour) {
					return bare(200), nil
				}
				return bare(302, "Location", tour[visits]+"?"+r.URL.RawQuery), nil
			})}, resilienthttp.Endpoint{URL: "http://a.test/v1?key=secretA"}, resilienthttp.Endpoint{
				URL: "http://b.test/pathB?key=secret%20B",
				Prepare: func(r *http.Request) error {
					r.URL.RawQuery += "&sig=secretB"
					return nil
				},
			})
			if tour[0] == b {
				c.set("endpoints.drained=a")
			}
			c.expect(get(t, a+query), 200)
			assert.Len(t, tour, visits)
		}
	}
}

func TestLocationShowsAProxysClientNoKey(t *testing.T) {
	c := pair(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
		return bare(201, "Location", "/orders/7?"+r.URL.RawQuery), nil
	})}, resilienthttp.Endpoint{URL: "http://a.test?key=secretA"}, resilienthttp.Endpoint{URL: "http://b.test"})
	assert.Equal(t, "http://a.test/orders/7?v=1", c.open(get(t, "http://a.test/orders?v=1")).Header.Get("Location"))
}

func TestRefusalOfARedirectThatTheBaseFollowedDoesNotResendTheWrite(t *testing.T) {
	var orders atomic.Int64
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.Method == http.MethodPost {
			http.Redirect(w, r, fmt.Sprint("/orders/", orders.Add(1)), http.StatusSeeOther)
			return
		}
		w.WriteHeader(http.StatusTooManyRequests)
	})
	c := protect(t, resilienthttp.Options{Base: roundTripper(s.Client().Do), ResendIfRefused: true})
	c.expect(request(t, http.MethodPost, s.URL, nil), 429)
	assert.EqualValues(t, 1, orders.Load())
}
