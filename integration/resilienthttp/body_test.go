package resilienthttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/timeout"
)

// readFunc is a body that is made as it is read.
type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
func (readFunc) Close() error                 { return nil }

// silentBody gives text, and then waits for the end of req's context.
func silentBody(req *http.Request, text string) io.ReadCloser {
	return io.NopCloser(io.MultiReader(strings.NewReader(text), readFunc(func([]byte) (int, error) {
		<-req.Context().Done()
		return 0, req.Context().Err()
	})))
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

// opened is a response whose body is closed when the test ends.
type opened struct{ *http.Response }

func (c *client) open(req *http.Request) opened {
	c.t.Helper()
	resp, err := c.Do(req)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { resp.Body.Close() })
	return opened{resp}
}

func TestBodiesThatAreCutOffOpenTheCircuit(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		cut := make(chan struct{})
		s := serve(t, h2, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			flush(w, "half")
			<-cut
			panic(http.ErrAbortHandler)
		})
		c := s.protected(t, "circuit.min_calls=5", "circuit.failure_rate=0.5")
		for range 5 {
			resp := c.open(get(t, s.URL))
			cut <- struct{}{}
			_, err := io.ReadAll(resp.Body)
			require.Error(t, err)
		}
		assert.EqualValues(t, 5, c.stats().Failed)
		assert.Zero(t, c.stats().Succeeded)
		require.ErrorIs(t, c.fails(get(t, s.URL)), circuit.ErrOpen)
	})
}

func TestEventsAreNotDelayedAndStoppingEarlyIsNoFailure(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		next := make(chan string)
		s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
			for text := ""; r.Context().Err() == nil; {
				flush(w, text)
				select {
				case text = <-next:
				case <-r.Context().Done():
				}
			}
		})
		c := s.protected(t)
		resp := c.open(get(t, s.URL))
		lines := bufio.NewScanner(resp.Body)
		for _, event := range []string{"one", "two"} {
			next <- event + "\n"
			require.True(t, lines.Scan())
			assert.Equal(t, event, lines.Text())
		}
		assert.Equal(t, 1, c.stats().Streams)
		time.AfterFunc(10*time.Millisecond, func() { resp.Body.Close() })
		assert.False(t, lines.Scan())
		eventually(t, func() bool { return c.stats().Succeeded == 1 })
		assert.Zero(t, c.stats().Count(events.AttemptFailed))
		assert.Zero(t, c.stats().Streams)
	})
}

func TestOpenBodiesCountAgainstAGivenLimitUnlessNobodyReadsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			return response(200, silentBody(r, "text")), nil
		})}).set("bulkhead.limit=2", "bulkhead.queue=0")
		read, unread := c.open(get(t, nowhere)), c.open(get(t, nowhere))
		go readAll(read.Body)
		require.ErrorIs(t, c.fails(get(t, nowhere)), bulkhead.ErrFull)
		time.Sleep(2 * time.Second)
		go readAll(c.open(get(t, nowhere)).Body)
		require.ErrorIs(t, c.fails(get(t, nowhere)), bulkhead.ErrFull)

		time.Sleep(time.Hour)
		assert.Zero(t, c.stats().Streams)
		assert.Equal(t, "text", readAll(io.LimitReader(unread.Body, 4)), "it can still be read")
	})
}

func TestStalledBodyEndsAtTheIdleLimitOfItsKind(t *testing.T) {
	const never = 24 * time.Hour
	for name, c := range map[string]struct {
		length      int64
		contentType string
		settings    []string
		deadline    time.Duration
		want        time.Duration
	}{
		"declared length": {length: 8, want: 30 * time.Second},
		"with a deadline": {length: 8, deadline: never, want: never},
		"events, with it": {length: -1, deadline: never, want: never},
		"set, with it":    {length: 8, deadline: never, settings: []string{"timeout.idle=2s"}, want: 2 * time.Second},
		"event stream":    {length: -1, want: 5 * time.Minute},
		"gRPC":            {length: -1, contentType: "application/grpc+proto", want: never},
		"set":             {length: -1, settings: []string{"timeout.idle=2s"}, want: 2 * time.Second},
		"timeout off":     {length: 8, settings: []string{"timeout.enabled=false"}, want: never},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				resp := response(200, silentBody(r, "half"))
				resp.ContentLength, resp.Header["Content-Type"] = c.length, []string{c.contentType}
				return resp, nil
			})}).set(c.settings...)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.deadline == 0 {
				time.AfterFunc(never, cancel)
			}
			began := time.Now()
			_, text, err := fetch(cl, within(t, get(t, nowhere).WithContext(ctx), c.deadline))
			assert.Equal(t, "half", text, name)
			assert.Equal(t, c.want, time.Since(began), name)
			assert.Equal(t, ctx.Err() == nil, os.IsTimeout(err), "%s: %v", name, err)
			if c.want != never {
				require.ErrorIs(t, err, timeout.ErrExceeded, name)
				synctest.Wait() // the goroutine that ended the read also tells of it
				assert.EqualValues(t, 1, cl.stats().Count(events.TimedOut), name)
			}
		})
	}
}

func TestStalledBodyOfARealServerAndOfAFailureEnd(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, code := range []int{200, 503} {
			s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
				w.WriteHeader(code)
				flush(w, "half")
				<-r.Context().Done()
			})
			c := s.protected(t, "timeout.idle=50ms")
			require.ErrorIs(t, c.fails(request(t, http.MethodPost, s.URL, nil)), timeout.ErrExceeded)
			eventually(t, func() bool { return c.stats().Failed == 1 })
		}
	})
}

func TestUpgradeOutlivesItsContextAndHasAnIdleLimitOnlyIfSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var far net.Conn
		c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
			near, other := net.Pipe()
			far = other
			return response(http.StatusSwitchingProtocols, near), nil
		})}).set("timeout.first_data=1h")
		ctx, cancel := context.WithCancel(t.Context())
		resp := c.open(get(t, nowhere).WithContext(ctx))
		cancel()
		time.AfterFunc(2*time.Hour, func() { _, _ = io.WriteString(far, "late") })
		assert.Equal(t, "late", readAll(io.LimitReader(resp.Body, 4)))

		c.set("timeout.idle=1s", "timeout.first_data=1s")
		require.ErrorIs(t, c.fails(get(t, nowhere)), timeout.ErrExceeded)
	})
}

func TestStallBeforeTheFirstDataIsRetriedOnlyWhereThatIsSafe(t *testing.T) {
	for method, attempts := range map[string]int{http.MethodGet: 2, http.MethodPost: 1} {
		synctest.Test(t, func(t *testing.T) {
			sent, text := 0, strings.Repeat("0123456789", 1000)
			c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				sent++
				if sent == 1 {
					return response(200, silentBody(r, "")), nil
				}
				return response(200, io.NopCloser(iotest.DataErrReader(strings.NewReader(text)))), nil
			})}).set("timeout.first_data=2s")
			resp, err := c.Do(request(t, method, nowhere, nil))
			assert.Equal(t, attempts, sent)
			if attempts == 1 {
				require.ErrorIs(t, err, timeout.ErrExceeded)
				return
			}
			require.NoError(t, err)
			defer resp.Body.Close()
			require.NoError(t, iotest.TestReader(resp.Body, []byte(text)))
			assert.EqualValues(t, 1, c.stats().Succeeded)
		})
	}
}

func TestResponseWithNoBodyEndsItsCallAtOnce(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
			if r.Method == http.MethodHead {
				w.Header().Set("Content-Length", "8")
			}
		})
		c := s.protected(t)
		c.open(request(t, http.MethodHead, s.URL, nil))
		c.open(get(t, s.URL))
		assert.EqualValues(t, 2, c.stats().Succeeded)
	})
}

func TestUploadIsLimitedFromItsLastProgress(t *testing.T) {
	const size = 12 << 20 // at 1 MiB a second
	for name, c := range map[string]struct {
		settings []string
		oneShot  bool
		stallAt  int
		took     time.Duration
	}{
		"steady":   {took: 12 * time.Second},
		"one-shot": {oneShot: true, took: 12 * time.Second},
		"inline":   {settings: []string{"timeout.inline=true"}, took: 12 * time.Second},
		"hedged":   {settings: []string{"hedge.enabled=true", "hedge.delay=1h"}, took: 12 * time.Second},
		"stalls":   {stallAt: 7, took: 11 * time.Second},
		"total":    {settings: []string{"timeout.total=8s"}, took: 8 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				for i := 1; i <= size>>20 && r.Context().Err() == nil; i++ {
					_, _ = io.CopyN(io.Discard, r.Body, 1<<20)
					if i == c.stallAt {
						return stall(r)
					}
					select {
					case <-time.After(time.Second):
					case <-r.Context().Done():
					}
				}
				return response(200, http.NoBody), r.Context().Err()
			})}).set("timeout.limit=5s", "retry.enabled=false").set(c.settings...)
			req, began := request(t, http.MethodPut, nowhere, bytes.NewReader(make([]byte, size))), time.Now()
			if c.oneShot {
				req.GetBody = nil
			}
			_, _, err := fetch(cl, req)
			assert.Equal(t, c.took, time.Since(began), name)
			assert.Equal(t, c.took == 12*time.Second, err == nil, "%s: %v", name, err)
		})
	}
}

func TestReadAllocatesNothing(t *testing.T) {
	c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
		return response(200, readFunc(func(p []byte) (int, error) { return len(p), nil })), nil
	})})
	resp, buffer := c.open(get(t, nowhere)), make([]byte, 64)
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = resp.Body.Read(buffer) }))
}

func TestSteadyUploadsAreNotTakenForAHostThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			for err := error(nil); r.Body != nil && err == nil; time.Sleep(100 * time.Millisecond) {
				_, err = io.CopyN(io.Discard, r.Body, 1<<10)
			}
			time.Sleep(20 * time.Millisecond)
			return response(200, http.NoBody), r.Context().Err()
		})}).set("timeout.limit=5s")
		for range 500 {
			c.expect(get(t, nowhere), 200)
		}
		var uploads sync.WaitGroup
		for range 300 {
			time.Sleep(100 * time.Millisecond)
			uploads.Go(func() {
				began := time.Now()
				_, _, err := fetch(c, request(t, http.MethodPost, nowhere, bytes.NewReader(make([]byte, 120<<10))))
				assert.NoError(t, err)
				assert.Less(t, time.Since(began), 13*time.Second)
			})
		}
		uploads.Wait()
	})
}

func TestClientTimeoutInMidStreamIsNotTheHostsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			return response(200, io.NopCloser(io.MultiReader(strings.NewReader("text"), readFunc(func([]byte) (int, error) {
				<-r.Cancel //nolint:staticcheck // http.Client still closes it, and net/http may see that first
				return 0, errors.New("net/http: request canceled")
			})))), nil
		})})
		c.Timeout = time.Second
		for range 50 {
			require.True(t, os.IsTimeout(c.fails(get(t, nowhere))))
		}
		assert.Zero(t, c.stats().Count(events.AttemptFailed))
	})
}

func TestCancellingABodyThatNobodyReadsEndsItsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			return response(200, silentBody(r, "")), nil
		})})
		for i := range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			c.open(get(t, nowhere)).Body.Close()
			time.Sleep(time.Duration(i%7) * 5 * time.Millisecond)
			c.open(get(t, nowhere).WithContext(ctx))
			cancel()
			time.Sleep(20 * time.Millisecond)
			synctest.Wait()
			require.Zero(t, c.stats().Streams)
		}
		assert.EqualValues(t, 100, c.stats().Count(events.CallCanceled))
	})
}
