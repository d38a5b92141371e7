package resilienthttp_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestWorkersKeepGoingWhenATenthOfAttemptsHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 60
		roll := dice()
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
			if roll() < 0.1 {
				return stall(r)
			}
			return after(r, 10*time.Millisecond)
		}))
		var n tally
		work(8, seconds*time.Second, func(int) { n.call(c, get(t, fmt.Sprint(nowhere, "items/", n.calls.Load())), 5*time.Second) })
		t.Logf("%d a second, %d of %d", n.succeeded.Load()/seconds, n.succeeded.Load(), n.calls.Load())
		assert.GreaterOrEqual(t, n.succeeded.Load(), int64(210*seconds))
		assert.GreaterOrEqual(t, float64(n.succeeded.Load()), 0.995*float64(n.calls.Load()))
	})
}

func TestRacingAddsAtMostTwoPercentToAHostThatDoesNotHang(t *testing.T) {
	const ms = time.Millisecond
	for name, host := range map[string]func() func(since time.Duration){
		"healthy, with a long tail": func() func(time.Duration) {
			roll := dice()
			return func(time.Duration) { time.Sleep(time.Duration(float64(20*ms) / (0.01 + roll()))) }
		},
		"overloaded": func() func(time.Duration) {
			workers := make(chan struct{}, 2)
			return func(since time.Duration) {
				workers <- struct{}{}
				time.Sleep(map[bool]time.Duration{false: 10 * ms, true: 30 * ms}[since > 5*time.Second])
				<-workers
			}
		},
		"paused": func() func(time.Duration) {
			return func(since time.Duration) {
				if since > 10*time.Second {
					time.Sleep(13*time.Second - since)
				}
				time.Sleep(10 * ms)
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			serve, began := host(), time.Now()
			c := untuned(t, memory(func(*http.Request) (*http.Response, error) {
				sent.Add(1)
				serve(time.Since(began))
				return bare(200), nil
			}))
			var n tally
			var calls sync.WaitGroup
			for range 2000 {
				calls.Go(func() { n.call(c, get(t, nowhere), 5*time.Second) })
				time.Sleep(10 * ms)
			}
			calls.Wait()
			time.Sleep(time.Minute)
			t.Logf("%s: %d requests for 2000 calls", name, sent.Load())
			assert.LessOrEqual(t, sent.Load(), int64(2040), name)
			assert.LessOrEqual(t, c.stats().Count(events.Hedged), uint64(sent.Load()/50), name)
		})
	}
}

func TestWhichRequestsAreRacedByDefault(t *testing.T) {
	for _, c := range []struct {
		method, setting         string
		header                  []string
		optIn, emptyBody, raced bool
	}{
		{method: "GET", raced: true},
		{method: "GET", emptyBody: true, raced: true},
		{method: "HEAD", raced: true},
		{method: "OPTIONS", raced: true},
		{method: "QUERY", raced: true},
		{method: "GET", header: []string{"Amz-Sdk-Request", "attempt=1; max=3"}, raced: true},
		{method: "GET", header: []string{"Upgrade", "websocket"}},
		{method: "GET", header: []string{"Accept", "application/json, text/event-stream"}},
		{method: "GET", setting: "retry.enabled=false"},
		{method: "TRACE"},
		{method: "PUT"},
		{method: "DELETE"},
		{method: "POST", optIn: true},
		{method: "PUT", setting: "hedge.enabled=true", raced: true},
		{method: "POST", setting: "hedge.enabled=true"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl := untuned(t, memory(obliging))
			if c.setting != "" {
				cl.set(c.setting)
			}
			cl.learn(c.method, "")
			req := with(with(request(t, c.method, nowhere, nil), "Takes", "3s"), c.header...)
			if c.optIn {
				req = req.WithContext(resilienthttp.Idempotent(req.Context()))
			}
			if c.emptyBody {
				req.Body, req.GetBody = bodyOf(""), func() (io.ReadCloser, error) { return bodyOf(""), nil }
			}
			began := time.Now()
			cl.expect(req, 200)
			assert.Equal(t, 3*time.Second, time.Since(began), "the first run is never cut: %+v", c)
			assert.Equal(t, c.raced, cl.stats().Count(events.Hedged) > 0, "%+v", c)
		})
	}
}

func TestReadWithNoHistoryIsRacedAfterTenSecondsOrHalfItsTime(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{0: 10 * time.Second, time.Minute: 10 * time.Second, 4 * time.Second: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			c, began := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
				if sent.Add(1) == 1 {
					return stall(r)
				}
				return bare(200), nil
			})), time.Now()
			c.expect(within(t, get(t, nowhere), deadline), 200)
			assert.Equal(t, want, time.Since(began))
		})
	}
}
