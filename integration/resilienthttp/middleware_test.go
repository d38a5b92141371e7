package resilienthttp_test

import (
	"bytes"
	"context"
	"io"
	"log"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// reckless would run any ordinary command several times, on other goroutines.
var reckless = []string{
	"retry.enabled=true", "hedge.enabled=true", "hedge.delay=1ms", "collapser.enabled=true",
	"timeout.enabled=true", "timeout.inline=false",
}

func guard(t *testing.T, o resilienthttp.ServerOptions, h http.HandlerFunc, settings ...string) (http.Handler, *command.Registry) {
	reg := command.NewRegistry()
	o.Name = "server"
	m, err := resilienthttp.NewMiddleware(reg, o)
	require.NoError(t, err)
	set(t, reg, "*", settings...)
	return m.Wrap(h), reg
}

func listen(t *testing.T, h2 bool, h http.Handler) *server {
	return serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) { h.ServeHTTP(w, r) })
}

// visit calls h directly, with header names and values.
func visit(h http.Handler, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func TestExcessLoadGets503WithRetryAfter(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		release := make(chan struct{})
		h, _ := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			<-release
		}, "bulkhead.limit=1", "bulkhead.queue=0")
		s := listen(t, h2, h)
		defer close(release)
		first, err := s.Client().Do(get(t, s.URL))
		require.NoError(t, err)
		defer first.Body.Close()
		second, err := s.Client().Do(get(t, s.URL))
		require.NoError(t, err)
		defer second.Body.Close()
		assert.Equal(t, 503, second.StatusCode)
		assert.Equal(t, "1", second.Header.Get("Retry-After"))
		assert.Equal(t, "Service Unavailable\n", readAll(second.Body))
	})
}

func TestRetryAfterComesFromTheLayerThatRejects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
		h, _ := guard(t, resilienthttp.ServerOptions{}, failing, "ratelimit.enabled=true", "ratelimit.rate=0.125", "ratelimit.burst=1")
		assert.Equal(t, 502, visit(h).Code)
		assert.Equal(t, "8", visit(h).Header().Get("Retry-After"))

		h, _ = guard(t, resilienthttp.ServerOptions{Reject: func(w http.ResponseWriter, _ *http.Request, cause error) {
			assert.ErrorIs(t, cause, circuit.ErrOpen)
			w.WriteHeader(http.StatusTooManyRequests)
		}}, failing, "circuit.enabled=true", "circuit.min_calls=1", "circuit.open_for=30s")
		assert.Equal(t, 502, visit(h).Code)
		shed := visit(h)
		assert.Equal(t, 429, shed.Code)
		assert.Equal(t, "30", shed.Header().Get("Retry-After"))
	})
}

func TestByDefaultNeitherErrorsNorSlownessCloseTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, reg := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Hour)
			assert.NoError(t, r.Context().Err())
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusInternalServerError)
		})
		for range 100 {
			assert.Empty(t, visit(h).Header().Get("Retry-After"))
		}
		assert.EqualValues(t, 100, command.Must(reg.Stats("server")).Failed)
	})
}

func TestLowPriorityIsShedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := guard(t, resilienthttp.ServerOptions{Priority: func(r *http.Request) bulkhead.Priority {
			return map[string]bulkhead.Priority{"low": bulkhead.Low, "high": bulkhead.High}[r.Header.Get("Class")]
		}}, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) }, "bulkhead.limit=1", "bulkhead.queue=1")
		for _, c := range []struct {
			class string
			code  int
		}{{"low", 200}, {"low", 503}, {"normal", 200}, {"normal", 503}, {"high", 200}} {
			go func() { assert.Equal(t, c.code, visit(h, "Class", c.class).Code, c.class) }()
			synctest.Wait()
		}
		time.Sleep(time.Second)
	})
}

func TestStreamsAndNamedRoutesHavePermitsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, reg := guard(t, resilienthttp.ServerOptions{
			NameFunc: func(r *http.Request) string { return r.Header.Get("Route") },
			Settings: func(s *config.Settings) { s.Bulkhead.Limit, s.Bulkhead.Queue, s.Timeout.Enabled = 1, 0, true },
		}, func(_ http.ResponseWriter, r *http.Request) {
			if time.Sleep(time.Second); r.Header.Get("Accept") != "" {
				time.Sleep(time.Minute)
			}
			assert.NoError(t, r.Context().Err())
		})
		for _, header := range [][]string{{"Accept", "text/event-stream"}, {"Route", "reports"}, nil} {
			go func() { assert.Equal(t, 200, visit(h, header...).Code, header) }()
			synctest.Wait()
		}
		assert.Equal(t, 503, visit(h, "Upgrade", "websocket").Code)
		assert.Equal(t, 503, visit(h, "Route", "*").Code, "a refused name stands for the default")
		assert.Equal(t, []string{"reports", "server", "server.streams"}, reg.Names())
		time.Sleep(time.Hour)
	})
}

func TestHandlerRunsOnceOnTheRequestsGoroutineWhateverTheSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			took         time.Duration
			writes, want int
		}{{time.Second, 503, 503}, {time.Minute, 201, 201}, {time.Minute, 0, 504}, {time.Second, 0, 200}} {
			runs := 0
			h, _ := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, r *http.Request) {
				runs++
				assert.Contains(t, string(debug.Stack()), "resilienthttp_test.visit(")
				time.Sleep(c.took)
				synctest.Wait()
				assert.Equal(t, c.took == time.Minute, r.Context().Err() != nil)
				if c.writes != 0 {
					w.WriteHeader(c.writes)
				}
			}, reckless...)
			assert.Equal(t, c.want, visit(h).Code)
			assert.Equal(t, 1, runs)
		}
	})
}

func TestRequestWhoseContextEndedIsNotAnsweredWith200(t *testing.T) {
	h, _ := guard(t, resilienthttp.ServerOptions{}, func(http.ResponseWriter, *http.Request) { t.Error("it ran") })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, get(t, nowhere).WithContext(ctx))
	assert.Equal(t, 503, w.Code)
}

func explode(_ http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/abort" {
		panic(http.ErrAbortHandler)
	}
	panic("boom")
}

func TestPanicsReachNetHTTPUntouched(t *testing.T) {
	h, reg := guard(t, resilienthttp.ServerOptions{}, explode, reckless...)
	var serverLog, defaultLog journal
	log.SetOutput(&defaultLog)
	defer log.SetOutput(os.Stderr)
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(&serverLog, "", 0)
	s.Start()
	defer s.Close()

	_, _, err := fetch(s.Client(), get(t, s.URL+"/abort"))
	require.ErrorIs(t, err, io.EOF)
	assert.Empty(t, serverLog.all())

	_, _, err = fetch(s.Client(), get(t, s.URL))
	require.ErrorIs(t, err, io.EOF)
	require.Len(t, serverLog.all(), 1)
	assert.Contains(t, serverLog.all()[0], "boom")
	assert.Contains(t, serverLog.all()[0], "resilienthttp_test.explode(")
	assert.Empty(t, defaultLog.all())

	st := command.Must(reg.Stats("server"))
	assert.EqualValues(t, 2, st.Failed)
	assert.Zero(t, st.InFlight)
}

func TestHandlersKeepWhatTheWriterCanDo(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		h, _ := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, _ *http.Request) {
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)))
			assert.NotNil(t, w.(interface{ CloseNotify() <-chan bool }).CloseNotify())
			hijacker, ok := w.(http.Hijacker)
			if assert.Equal(t, !h2, ok); !ok {
				_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("text"))
				return
			}
			conn, _, _ := hijacker.Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\ntext")
		})
		s := listen(t, h2, h)
		_, text, err := fetch(s.Client(), get(t, s.URL))
		require.NoError(t, err)
		assert.Equal(t, "text", text)
	})
}

func TestUploadsAreRemovedAndTheRouteIsSeenOutside(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() int { return len(command.Must(os.ReadDir(dir))) }
	mux := http.NewServeMux()
	mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(1))
		assert.Equal(t, 1, files())
	})
	h, _ := guard(t, resilienthttp.ServerOptions{}, mux.ServeHTTP)
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) {
		h.ServeHTTP(w, r)
		assert.Equal(t, "POST /upload", r.Pattern)
	})
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	_, _ = io.WriteString(command.Must(parts.CreateFormFile("file", "name")), "content")
	require.NoError(t, parts.Close())
	req := request(t, http.MethodPost, s.URL+"/upload", &form)
	req.Header.Set("Content-Type", parts.FormDataContentType())
	s.protected(t).expect(req, 200)
	eventually(t, func() bool { return files() == 0 })
}

func TestOnlyARequestThatMustBeAStreamEscapesTheLimits(t *testing.T) {
	for header, stream := range map[[2]string]bool{
		{"Upgrade", "TLS/1.2"}: false, {"Upgrade", "h2c"}: false, {"Upgrade", "TLS/1.3, HTTP/2.0"}: false, {"Upgrade", ""}: false,
		{"Accept", "application/json, text/event-stream"}: false, {"Accept", "text/event-stream,*/*"}: false,
		{"Accept", "application/json; profile=text/event-stream"}: false,
		{"Upgrade", "WebSocket"}:                                  true, {"Upgrade", "TLS/1.2, SPDY/3.1"}: true,
		{"Accept", "Text/Event-Stream"}: true, {"Accept", "application/x-ndjson;q=0.9, text/event-stream"}: true,
	} {
		synctest.Test(t, func(t *testing.T) {
			h, _ := guard(t, resilienthttp.ServerOptions{Settings: func(s *config.Settings) { s.Timeout.Enabled = true }},
				func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
			assert.Equal(t, map[bool]int{true: 200, false: 504}[stream], visit(h, header[:]...).Code, header)
		})
	}
}

// busyServer has 10 workers that take 100 ms a request, behind the middleware with no
// setting changed. Its function makes one request, and returns the status or 0.
func busyServer(t *testing.T) func(patience time.Duration) int {
	workers := make(chan struct{}, 10)
	h, _ := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, _ *http.Request) {
		workers <- struct{}{}
		time.Sleep(100 * time.Millisecond)
		<-workers
		w.WriteHeader(http.StatusOK)
	})
	return func(patience time.Duration) int {
		ctx, hangUp := context.WithCancel(t.Context()) // a server knows no deadline
		defer hangUp()
		defer time.AfterFunc(patience, hangUp).Stop()
		w := httptest.NewRecorder()
		h.ServeHTTP(w, get(t, nowhere).WithContext(ctx))
		if ctx.Err() != nil {
			return 0
		}
		return w.Code
	}
}

func TestClientsThatAreWillingToWaitAreNotShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := busyServer(t)
		go call(time.Millisecond) // one who leaves proves nothing
		work(1000, time.Minute, func(int) { require.Equal(t, 200, call(time.Hour)) })
	})
}

func TestServerShedsOnceManyClientsHaveGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := busyServer(t)
		var calls sync.WaitGroup
		var served, shedAtOnce atomic.Int64
		for i := range 300 * 40 { // three times its capacity, for 40 s
			calls.Go(func() {
				began := time.Now()
				switch code := call(2 * time.Second); {
				case i < 300*20:
				case code == http.StatusOK:
					served.Add(1)
				case code == http.StatusServiceUnavailable && time.Since(began) < time.Second:
					shedAtOnce.Add(1)
				}
			})
			time.Sleep(time.Second / 300)
		}
		calls.Wait()
		t.Logf("in the last 20 s: %d served, %d shed quickly", served.Load(), shedAtOnce.Load())
		assert.GreaterOrEqual(t, served.Load(), int64(1900), "of 2,000")
		assert.GreaterOrEqual(t, shedAtOnce.Load(), int64(3500), "of 4,000")
	})
}

func TestClientsThatLeaveAStreamAreNoSignOfOverload(t *testing.T) {
	for _, others := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			h, _ := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/events" {
					w.Header().Set("Content-Type", "text/event-stream")
					flush(w, "data: hello\n\n")
					<-r.Context().Done()
				}
				time.Sleep(10 * time.Millisecond)
			})
			var calls sync.WaitGroup
			var shed atomic.Int64
			for i := range 6000 {
				calls.Go(func() {
					ctx, hangUp := context.WithCancel(t.Context())
					defer time.AfterFunc(5*time.Second, hangUp).Stop()
					w, path := httptest.NewRecorder(), map[bool]string{false: "events", true: "quick"}[others && i%2 == 0]
					h.ServeHTTP(w, with(get(t, nowhere+path), "Accept", "application/json, text/event-stream").WithContext(ctx))
					if w.Code != http.StatusOK {
						shed.Add(1)
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			calls.Wait()
			assert.Zero(t, shed.Load(), "with quick requests too: %v", others)
		})
	}
}
