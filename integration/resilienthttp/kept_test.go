package resilienthttp_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

const mebibyte = 1 << 20

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestBodyWithNoGetBodyIsSentAgainUpToAMebibyte(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		for _, size := range []int{1, 4096, 70_000, mebibyte, mebibyte + 1} {
			for _, declared := range []bool{true, false} {
				payload := noise(size)
				s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, n int64) {
					assert.True(t, readAll(r.Body) == string(payload), "%d bytes differ", size)
					if n < 3 {
						http.Error(w, "busy", http.StatusServiceUnavailable)
					}
				})
				b := &body{Reader: bytes.NewReader(payload)}
				req := request(t, http.MethodPut, s.URL, b)
				if declared {
					req.ContentLength = int64(size)
				}
				if c := s.protected(t); size <= mebibyte {
					c.expect(req, 200)
				} else {
					assert.Equal(t, "busy\n", c.expect(req, 503))
					assert.EqualValues(t, 1, s.hits.Load())
				}
				eventually(t, func() bool { return b.closes.Load() == 1 })
			}
		}
	})
}

func TestRetryGoesOnWhereAnUploadThatWaitedForItsSourceBrokeOff(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		pr, pw := io.Pipe()
		go io.WriteString(pw, "first") //nolint:errcheck // the response shows it
		rest := string(noise(2 * mebibyte))
		s := serve(t, h2, func(w http.ResponseWriter, r *http.Request, n int64) {
			text := readAll(io.LimitReader(r.Body, 5))
			if n == 1 {
				w.Header().Set("Connection", "close")
				http.Error(w, "busy", http.StatusServiceUnavailable)
				return
			}
			go func() {
				_, _ = io.WriteString(pw, rest)
				pw.Close()
			}()
			assert.True(t, text+readAll(r.Body) == "first"+rest, "the body differs")
		})
		s.protected(t).expect(request(t, http.MethodPut, s.URL, pr), 200)
	})
}

func TestKeptBodyIsNotReadAheadAndOutlivesAnEarlyAnswer(t *testing.T) {
	source, sent := strings.NewReader("0123456789"), 0
	var open io.ReadCloser
	c := protect(t, resilienthttp.Options{Base: roundTripper(func(r *http.Request) (*http.Response, error) {
		if sent++; sent == 1 {
			defer r.Body.Close()
			assert.Equal(t, "0123", readAll(io.LimitReader(r.Body, 4)))
			return nil, errors.New("reset")
		}
		open = r.Body
		return bare(200), nil
	})})
	b := &body{Reader: source}
	c.expect(request(t, http.MethodPut, nowhere, b), 200)
	assert.Equal(t, 6, source.Len())
	require.NoError(t, iotest.TestReader(open, []byte("0123456789")))
	assert.Zero(t, b.closes.Load())
	require.NoError(t, open.Close())
	assert.EqualValues(t, 1, b.closes.Load())
}

// roundTripper is a base transport that closes the request's body itself.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestClientKeeps64MebibytesAndFreesThemWithTheResponse(t *testing.T) {
	payload := noise(mebibyte - 1)
	synctest.Test(t, func(t *testing.T) {
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			n, _ := io.Copy(io.Discard, r.Body)
			assert.EqualValues(t, len(payload), n)
			time.Sleep(time.Second)
			if command.Attempt(r.Context()) == 1 {
				return bare(503), nil
			}
			return response(200, silentBody(r, "")), nil
		})}).set("circuit.enabled=false", "retry.budget=0")
		before := heapInUse()
		for range 2 {
			var calls sync.WaitGroup
			var resent atomic.Int64
			for range 80 {
				calls.Go(func() {
					req := request(t, http.MethodPut, nowhere, &body{Reader: bytes.NewReader(payload)})
					req.ContentLength = int64(len(payload))
					if c.open(req).StatusCode == http.StatusOK {
						resent.Add(1)
					}
				})
			}
			calls.Wait()
			assert.EqualValues(t, 64, resent.Load())
			assert.Less(t, heapInUse()-before, int64(8*mebibyte), "while the responses are open")
		}
	})
}

func TestAttemptThatGoesOnSendingAfterItsFailureDoesNotSpendTheBody(t *testing.T) {
	payload := noise(3 * mebibyte)
	for _, attempts := range []string{"1", "2"} {
		synctest.Test(t, func(t *testing.T) {
			first := make(chan string, 1)
			c := protect(t, resilienthttp.Options{Base: roundTripper(func(r *http.Request) (*http.Response, error) {
				if command.Attempt(r.Context()) == 1 {
					time.AfterFunc(time.Millisecond, func() {
						defer r.Body.Close()
						first <- readAll(r.Body)
					})
					return response(503, bodyOf("busy")), nil
				}
				defer r.Body.Close()
				return response(200, bodyOf(readAll(r.Body))), nil
			})}).set("retry.delay=1s", "retry.max_attempts="+attempts)
			resp := c.open(request(t, http.MethodPut, nowhere, &body{Reader: bytes.NewReader(payload)}))
			whole := <-first
			if attempts == "2" {
				whole = readAll(resp.Body)
			}
			assert.True(t, whole == string(payload), "of %s attempts, the last sent %d bytes", attempts, len(whole))
		})
	}
}

func TestRunsThatRaceEachGetAllOfAKeptBody(t *testing.T) {
	payload := string(noise(300_000))
	synctest.Test(t, func(t *testing.T) {
		var whole atomic.Int64
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			if readAll(r.Body) == payload {
				whole.Add(1)
			}
			return after(r, time.Second)
		})}).set("hedge.enabled=true", "hedge.delay=3ms", "hedge.max=3")
		source := strings.NewReader(payload)
		req := request(t, http.MethodPut, nowhere, readFunc(func(p []byte) (int, error) {
			time.Sleep(time.Millisecond)
			return source.Read(p[:min(len(p), 5000)])
		}))
		req.ContentLength = int64(len(payload))
		c.expect(req, 200)
		assert.EqualValues(t, 4, whole.Load())
	})
}
