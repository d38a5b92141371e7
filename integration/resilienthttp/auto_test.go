package resilienthttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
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
	"github.com/resilient/resilient/timeout"
)

func TestLimitThatNobodyChoseCutsNoHealthyCall(t *testing.T) {
	for name, c := range map[string]struct {
		method, learned, path string
		header                []string
		deadline, takes       time.Duration
	}{
		"a completion":              {method: "POST", learned: "chat", path: "chat", deadline: 2 * time.Minute, takes: 20 * time.Second},
		"a write with no deadline":  {method: "POST", learned: "chat", path: "chat", takes: 29 * time.Minute},
		"a deadline of hours":       {method: "POST", learned: "chat", path: "chat", deadline: 3 * time.Hour, takes: 2 * time.Hour},
		"a read with a deadline":    {method: "GET", learned: "users/%d", path: "users/7", deadline: 2 * time.Minute, takes: time.Minute},
		"a long poll":               {method: "GET", learned: "users/%d", path: "users/7", takes: 29 * time.Second},
		"another route":             {method: "GET", learned: "users/%d", path: "users/7/report", takes: 10 * time.Minute},
		"another version":           {method: "GET", learned: "v1/users", path: "v2/users", takes: 10 * time.Minute},
		"another format":            {method: "GET", learned: "users/%d.json", path: "users/7.pdf", takes: 10 * time.Minute},
		"a watch on a quick route":  {method: "GET", learned: "users?page=%d", path: "users?page=1&wait=10m", takes: 10 * time.Minute},
		"a late event stream":       {method: "GET", learned: "feed", path: "feed", header: []string{"Accept", "text/event-stream"}, takes: 10 * time.Minute},
		"a write that an SDK tries": {method: "PUT", learned: "files/%d", path: "files/7", header: []string{"Amz-Sdk-Request", "attempt=1; max=3"}, takes: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl := untuned(t, memory(obliging))
			cl.learn(c.method, c.learned)
			began := time.Now()
			req := with(with(request(t, c.method, nowhere+c.path, nil), "Takes", c.takes.String()), c.header...)
			_, _, err := fetch(cl, within(t, req, c.deadline))
			require.NoError(t, err, name)
			assert.Equal(t, c.takes, time.Since(began), name)
		})
	}
}

func TestUploadThatPausesIsNotCut(t *testing.T) {
	for _, declared := range []int64{-1, 2 * mebibyte} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			c := untuned(t, j.visits(obliging))
			c.learn(http.MethodPut, "files/%d")
			pr, pw := io.Pipe()
			go func() {
				for range 4 {
					_, _ = pw.Write(make([]byte, mebibyte/2))
					time.Sleep(time.Minute)
				}
				pw.Close()
			}()
			req := request(t, http.MethodPut, nowhere+"files/7", pr)
			req.ContentLength = declared
			c.expect(req, 200)
			assert.Len(t, j.all(), 201)
		})
	}
}

func TestHistoryShortensAnAttemptThatHangs(t *testing.T) {
	for name, c := range map[string]struct {
		method, learned, path string
		oneShot               bool
		first, last           time.Duration // how long those attempts may take
	}{
		"read":               {method: "GET", learned: "users/%d", path: "users/cus_NffrFeUfNV2Hib", first: 30 * time.Second, last: 30 * time.Second},
		"write":              {method: "PUT", learned: "files/%d", path: "files/6f1c0e4a-93d2-4c55-8a3e-0b7d1f2e9c10", first: 5 * time.Second, last: 30 * time.Minute},
		"write, kept body":   {method: "PUT", learned: "files/%d", path: "files/7", oneShot: true, first: 5 * time.Second, last: 30 * time.Minute},
		"unsafe write":       {method: "POST", learned: "orders", path: "orders", first: 30 * time.Minute, last: 30 * time.Minute},
		"read of a new kind": {method: "GET", learned: "users/%d", path: "report", first: 30 * time.Minute, last: 30 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			longest := map[int]time.Duration{}
			cl := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
				began := time.Now()
				resp, err := obliging(r)
				mu.Lock()
				defer mu.Unlock()
				n := command.Attempt(r.Context())
				longest[n] = max(longest[n], time.Since(began))
				return resp, err
			}))
			build := func(path string) *http.Request {
				req := request(t, c.method, nowhere+path, nil)
				if c.oneShot {
					req.Body, req.ContentLength = bodyOf("text"), 4
				}
				return req
			}
			for i := range 200 {
				cl.expect(build(strings.ReplaceAll(c.learned, "%d", fmt.Sprint(i))), 200)
			}
			require.ErrorIs(t, cl.fails(with(build(c.path), "Takes", "99h")), timeout.ErrExceeded, name)
			synctest.Wait()
			assert.Equal(t, c.first, longest[1], name)
			assert.Equal(t, c.last, longest[len(longest)], name)
		})
	}
}

func TestWritesThatBecomeSlowAreNotLostToTheirHistory(t *testing.T) {
	for _, c := range []struct{ takes, deadline time.Duration }{
		{7 * time.Second, 10 * time.Second}, {7 * time.Second, time.Minute}, {20 * time.Second, 30 * time.Second}, {20 * time.Second, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			cl := untuned(t, j.visits(obliging))
			cl.learn(http.MethodPut, "files/%d")
			var n tally
			var calls sync.WaitGroup
			for range 600 {
				calls.Go(func() {
					n.call(cl, with(request(t, http.MethodPut, nowhere+"files/7", nil), "Takes", c.takes.String()), c.deadline)
				})
				time.Sleep(50 * time.Millisecond)
			}
			calls.Wait()
			assert.EqualValues(t, 600, n.succeeded.Load(), c)
			assert.LessOrEqual(t, float64(len(j.all())-200), 1.02*600, "requests: %v", c)
		})
	}
}

func TestRetryOfACutWriteDoesNotWaitBehindHeldCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := untuned(t, memory(obliging))
		c.learn(http.MethodPut, "")
		var first, others tally
		var calls sync.WaitGroup
		write := func(n *tally) {
			calls.Go(func() { n.call(c, with(request(t, http.MethodPut, nowhere, nil), "Takes", "24s"), 30*time.Second) })
			time.Sleep(10 * time.Millisecond)
		}
		write(&first) // it is cut after 5 s, and then has a second to spare
		for range 490 {
			write(&others)
		}
		assert.Positive(t, c.stats().Queued)
		calls.Wait()
		assert.EqualValues(t, 1, first.succeeded.Load())
	})
}

func TestWriteThatHangsIsCutOnlyWhileMostOfItsTimeIsLeft(t *testing.T) {
	for deadline, sends := range map[time.Duration]int{19 * time.Second: 1, 30 * time.Second: 2, time.Minute: 3} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			c := untuned(t, j.visits(obliging))
			c.learn(http.MethodPut, "files/%d")
			req := with(request(t, http.MethodPut, nowhere+"files/7", nil), "Takes", "99h")
			require.ErrorIs(t, c.fails(within(t, req, deadline)), context.DeadlineExceeded)
			assert.Len(t, j.all(), 200+sends, deadline)
		})
	}
}

func TestWritesThatAllHangAreCutOnceOneRetryIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := untuned(t, memory(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("Dead") != "" && command.Attempt(r.Context()) == 1 {
				return stall(r)
			}
			return obliging(r)
		}))
		c.learn(http.MethodPut, "")
		var n tally
		var calls sync.WaitGroup
		began := time.Now()
		for range 8 {
			calls.Go(func() { n.call(c, with(request(t, http.MethodPut, nowhere, nil), "Dead", "connection"), time.Hour) })
		}
		calls.Wait()
		assert.EqualValues(t, 8, n.succeeded.Load())
		assert.Less(t, time.Since(began), 10*time.Second)
	})
}

func TestWriteThatHangsMovesToAnotherEndpointWithNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := failingOver(t, resilienthttp.Options{}, obliging)
		c.set("timeout.limit=auto", "retry.budget=0.0001", "retry.budget_floor=0")
		for range 20 {
			c.expect(request(t, http.MethodPut, "http://a.test", nil), 200)
		}
		began := time.Now()
		assert.Equal(t, "from b", c.expect(with(request(t, http.MethodPut, "http://a.test", nil), "Takes", "99h"), 200))
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestRequestMayHaveALimitOfItsOwn(t *testing.T) {
	for _, limit := range []string{"auto", "1s", "1h"} {
		synctest.Test(t, func(t *testing.T) {
			c, began := untuned(t, memory(stall)).set("timeout.limit="+limit), time.Now()
			req := request(t, http.MethodPost, nowhere, nil).WithContext(timeout.WithLimit(t.Context(), time.Minute))
			require.ErrorIs(t, c.fails(req), timeout.ErrExceeded)
			assert.Equal(t, time.Minute, time.Since(began), limit)
		})
	}
}

func TestRoutesTakeBoundedMemoryAndAreNeverShown(t *testing.T) {
	c := untuned(t, memory(func(*http.Request) (*http.Response, error) { return bare(200), nil }))
	before := heapInUse()
	for i := range 30_000 {
		c.expect(get(t, nowhere+"secret-"+lettered(int64(i))), 200)
	}
	assert.Less(t, heapInUse()-before, int64(2*mebibyte))
	assert.NotContains(t, fmt.Sprintf("%+v", c.stats()), "secret")
}

func TestHostThatHangsHoldsABoundedNumberOfCallsWithNoDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := untuned(t, memory(obliging))
		c.learn(http.MethodPost, "")
		ctx, cancel := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		var held, most atomic.Int64
		for range 200 * 200 { // for 200 s
			calls.Go(func() {
				held.Add(1)
				defer held.Add(-1)
				_, _, _ = fetch(c, with(request(t, http.MethodPost, nowhere, nil), "Takes", "99h").WithContext(ctx))
			})
			time.Sleep(5 * time.Millisecond)
			most.Store(max(most.Load(), held.Load()))
		}
		cancel()
		calls.Wait()
		t.Logf("held at most %d calls", most.Load())
		assert.LessOrEqual(t, most.Load(), int64(2*16384+200), "those that run, those that wait, and a second's refusals")
	})
}

func TestBodyReturnedBesideAnErrorCanBeRead(t *testing.T) {
	returned := make(chan struct{})
	s := serve(t, false, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		w.WriteHeader(http.StatusBadGateway)
		flush(w, "what ")
		<-returned
		flush(w, "went wrong")
	})
	resp, err := command.Do(t.Context(), command.NewRegistry(), "api", func(ctx context.Context) (*http.Response, error) {
		ctx, cancel := timeout.Keep(ctx)
		t.Cleanup(cancel)
		resp, err := s.Client().Do(get(t, s.URL).WithContext(ctx))
		return resp, resilienthttp.Judge(nil, resp, err)
	}, nil)
	close(returned)
	require.ErrorContains(t, err, "502")
	defer resp.Body.Close()
	assert.Equal(t, "what went wrong", readAll(resp.Body))
}
