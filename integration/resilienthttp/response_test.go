package resilienthttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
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
	"github.com/resilient/resilient/timeout"
)

func TestBodyThatFollowsItsHeadersReadsWhole(t *testing.T) {
	payload := strings.Repeat("x", 1<<20)
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, inline := range []string{"false", "true"} {
			returned := make(chan struct{})
			s := serve(t, h2, func(w http.ResponseWriter, _ *http.Request, _ int64) {
				w.(http.Flusher).Flush()
				<-returned
				time.Sleep(50 * time.Millisecond)
				_, _ = io.WriteString(w, payload)
			})
			c, req := s.protected(t, "timeout.inline="+inline), get(t, s.URL)
			resp, err := c.Do(req)
			close(returned)
			require.NoError(t, err)
			assert.Equal(t, 1, c.stats().Streams)
			assert.Equal(t, h2, resp.ProtoMajor == 2)
			assert.Same(t, req, resp.Request)
			assert.Len(t, readAll(resp.Body), len(payload))
			require.NoError(t, resp.Body.Close())
		}
	})
}

func TestUpgradedConnectionStaysWritable(t *testing.T) {
	s := serve(t, false, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		conn, buffered, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.WriteString(conn, readAll(buffered))
	})
	req := get(t, s.URL)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := s.protected(t).Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	_, err = io.WriteString(resp.Body.(io.ReadWriteCloser), "ping")
	require.NoError(t, err)
	require.NoError(t, resp.Body.(interface{ CloseWrite() error }).CloseWrite())
	assert.Equal(t, "ping", readAll(resp.Body))
}

func TestBodyOutlivesTheLimitUntilItOrTheCallerEnds(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser, context.CancelFunc){
		"closed":    func(b io.ReadCloser, _ context.CancelFunc) { b.Close() },
		"read":      func(b io.ReadCloser, _ context.CancelFunc) { readAll(b) },
		"cancelled": func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() },
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent context.Context
			c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				sent = r.Context()
				return response(200, bodyOf("text")), nil
			})})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := c.Do(get(t, nowhere).WithContext(ctx))
			require.NoError(t, err)
			defer resp.Body.Close()
			time.Sleep(time.Hour)
			require.NoError(t, sent.Err(), name)
			end(resp.Body, cancel)
			require.Error(t, sent.Err(), name)
		})
	}
}

func TestLastResponseIsReadWhenRetriesRunOut(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, func(w http.ResponseWriter, _ *http.Request, n int64) {
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprint(w, "busy ", n)
		})
		s.base().MaxConnsPerHost = 1
		c := s.protected(t, "circuit.min_calls=5")
		assert.Equal(t, "busy 3", c.expect(get(t, s.URL), 503))
		assert.EqualValues(t, 3, c.stats().Count(events.AttemptFailed))

		// The circuit opens between two attempts, and the response in hand is the last word.
		assert.Equal(t, "busy 5", c.expect(get(t, s.URL), 503))
		err := c.fails(get(t, s.URL))
		require.ErrorIs(t, err, circuit.ErrOpen)
		assert.True(t, command.NotRun(err))
	})
}

func TestEndlessOrStalledFailureDoesNotHoldTheOnlyConnection(t *testing.T) {
	for name, rest := range map[string]func(http.ResponseWriter, *http.Request){
		"stalled": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"endless": func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = w.Write(make([]byte, 4096))
			}
		},
	} {
		s := serve(t, false, func(w http.ResponseWriter, r *http.Request, n int64) {
			if n < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
				w.(http.Flusher).Flush()
				rest(w, r)
			}
		})
		s.base().MaxConnsPerHost = 1
		s.protected(t).expect(get(t, s.URL), 200)
		assert.EqualValues(t, 3, s.hits.Load(), name)
	}
}

func TestEarlierResponsesAreDrainedWithinLimitsAndClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		small, huge := strings.NewReader("busy"), strings.NewReader(strings.Repeat("x", 1<<20))
		stalled, feed := io.Pipe() // deaf to any context
		bodies := []io.ReadCloser{&body{Reader: small}, &body{Reader: huge}, stalled, http.NoBody}
		n, began := 0, time.Now()
		c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
			n++
			return response(503, bodies[n-1]), nil
		})}).set("retry.max_attempts=4", "retry.delay=0")
		c.expect(get(t, nowhere), 503)
		assert.Zero(t, small.Len())
		assert.InDelta(t, 64<<10, 1<<20-huge.Len(), 1)
		assert.Equal(t, 50*time.Millisecond, time.Since(began))
		assert.EqualValues(t, 1, bodies[0].(*body).closes.Load())
		assert.EqualValues(t, 1, bodies[1].(*body).closes.Load())
		_, err := feed.Write([]byte("x"))
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

func TestLateResponseIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late, began := bodyOf("late"), time.Now()
		c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
			time.Sleep(time.Minute)
			return response(200, late), nil
		})}).set("timeout.limit=1s")
		require.ErrorIs(t, c.fails(request(t, http.MethodPost, nowhere, nil)), timeout.ErrExceeded)
		assert.Less(t, time.Since(began), 2*time.Second)
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, late.closes.Load())
	})
}

func TestHalfSentBodyIsTheCallersErrorAndIsNotRetried(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		returned := make(chan struct{})
		s := serve(t, h2, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Content-Length", "8")
			_, _ = io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			<-returned
			panic(http.ErrAbortHandler)
		})
		resp, err := s.protected(t).Do(get(t, s.URL))
		close(returned)
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
		require.Error(t, err)
		assert.EqualValues(t, 1, s.hits.Load())
	})
}

func TestRetryAfterIsObeyedOrReturnsTheResponseNow(t *testing.T) {
	const backoff, never = time.Millisecond, -1
	start := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) // of the fake clock
	date := func(d time.Duration) string { return start.Add(d).Format(http.TimeFormat) }
	for name, c := range map[string]struct {
		value, date string
		deadline    time.Duration
		wait        time.Duration
	}{
		"seconds":           {value: "3", wait: 3 * time.Second},
		"zero":              {value: "0", wait: backoff},
		"date":              {value: date(4 * time.Second), wait: 4 * time.Second},
		"date, slow clock":  {value: date(2*time.Second - time.Hour), date: date(-time.Hour), wait: 2 * time.Second},
		"past date":         {value: date(-time.Hour), wait: backoff},
		"negative":          {value: "-5", wait: backoff},
		"rubbish":           {value: "soon", wait: backoff},
		"Unix time":         {value: strconv.FormatInt(start.Unix()+2, 10), wait: never},
		"past the cap":      {value: "11", wait: never},
		"past the deadline": {value: "3", deadline: 2 * time.Second, wait: never},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := 0
			cl := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
				if sent++; sent > 1 {
					return response(200, http.NoBody), nil
				}
				resp := response(429, bodyOf("slow down"))
				resp.Header = http.Header{"Retry-After": {c.value}, "Date": {c.date}}
				return resp, nil
			})})
			if cl.Timeout = c.deadline; c.wait == never {
				assert.Equal(t, "slow down", cl.expect(get(t, nowhere), 429), name)
			} else {
				cl.expect(get(t, nowhere), 200)
			}
			assert.Equal(t, max(c.wait, 0), time.Since(start), name)
		})
	}
}

func TestCancellingDuringAWaitClosesTheHeldResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := bodyOf("busy")
		c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
			return response(503, held), nil
		})}).set("retry.delay=5s")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, c.fails(get(t, nowhere).WithContext(ctx)), context.Canceled)
		assert.EqualValues(t, 1, held.closes.Load())
	})
}
