package sdktest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// protected returns our client with nothing chosen, and its statistics.
func protected(t *testing.T) (*http.Client, func() *command.Stats) {
	reg := command.NewRegistry()
	client, err := resilienthttp.NewClient(reg, resilienthttp.Options{Name: "provider"})
	require.NoError(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return client, func() *command.Stats { return new(command.Must(reg.Stats("provider"))) }
}

func newClient(t *testing.T, ours bool) *http.Client {
	if ours {
		client, _ := protected(t)
		return client
	}
	client := &http.Client{Transport: http.DefaultTransport.(*http.Transport).Clone()}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// provider counts the requests for each call, and then lets behave deal with them.
type provider struct {
	behave http.HandlerFunc

	mu    sync.Mutex
	sends map[string]int // by the call's id
	sent  int
}

// An id is a number, as in most paths.
var idPattern = regexp.MustCompile(`777\d{6}`)

func idOf(n int64) string { return fmt.Sprintf("777%06d", n) }

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.mu.Lock()
	if p.sends == nil {
		p.sends = map[string]int{}
	}
	p.sends[idPattern.FindString(r.URL.Path+r.URL.Query().Get("message")+string(body))]++
	p.sent++
	p.mu.Unlock()
	p.behave(w, r)
}

func (p *provider) requests() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent
}

// mostSends returns how often the call that was sent most often was sent.
func (p *provider) mostSends() (most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.sends {
		most = max(most, n)
	}
	return most
}

// variant is one way to use an SDK.
type variant struct {
	*sdk
	withRetries, write bool
}

func (v variant) call(client *http.Client, url string) call {
	read, write := v.dial(client, url, v.withRetries)
	if v.write {
		return write
	}
	return read
}

// repeatable reports whether the request shows that it is safe to repeat.
func (v variant) repeatable() bool { return v.safeWrite || !v.write && v.sdk != sqsSDK }

// eachVariant runs test for each SDK's read and write, with its retries on and off.
func eachVariant(t *testing.T, test func(*testing.T, variant)) {
	for _, s := range sdks {
		for name, v := range map[string]variant{
			"read": {s, false, false}, "write": {s, false, true}, "read,retries": {s, true, false}, "write,retries": {s, true, true},
		} {
			if v.withRetries && !s.retries || v.write && s == websocketSDK {
				continue
			}
			t.Run(s.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, v)
			})
		}
	}
}

// trial is one run of a scenario in virtual time, over one of the two clients.
type trial struct {
	variant
	provider
	t     *testing.T
	host  *host
	call  call
	began time.Time
	ids   atomic.Int64

	calls, succeeded atomic.Int64
	lastFailure      atomic.Int64 // when the latest call that failed was made
	// noted is a figure of the scenario's own.
	noted atomic.Int64
}

func (r *trial) now() time.Duration { return time.Since(r.began) }

func (r *trial) lost() int64 { return r.calls.Load() - r.succeeded.Load() }

func (r *trial) share() float64 { return float64(r.succeeded.Load()) / float64(r.calls.Load()) }

func (r *trial) String() string {
	return fmt.Sprintf("calls=%d ok=%d sent=%d most=%d noted=%d", r.calls.Load(), r.succeeded.Load(), r.requests(), r.mostSends(), r.noted.Load())
}

// once makes a call with a deadline, unless that is 0.
func (r *trial) once(deadline time.Duration) {
	ctx, at := r.t.Context(), r.now()
	if deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, deadline)
		defer cancel()
	}
	r.calls.Add(1)
	if r.call(ctx, idOf(r.ids.Add(1))) == nil {
		r.succeeded.Add(1)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastFailure.Store(max(r.lastFailure.Load(), int64(at)))
}

// mostCalls bounds a trial whose calls fail quickly.
const mostCalls = 10000

// workers has n callers make one call after another until the given time.
func (r *trial) workers(n int, until, deadline time.Duration) {
	var all sync.WaitGroup
	for range n {
		all.Go(func() {
			for r.now() < until && r.calls.Load() < mostCalls {
				next := time.Now().Add(time.Millisecond) // so that time passes though a call takes none
				r.once(deadline)
				time.Sleep(time.Until(next))
			}
		})
	}
	all.Wait()
}

// arrivals makes perSecond calls until the given time, whatever becomes of them.
func (r *trial) arrivals(perSecond int, until, deadline time.Duration) {
	var all sync.WaitGroup
	for r.now() < until {
		all.Go(func() { r.once(deadline) })
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	all.Wait()
}

// compare runs scenario over a bare client and over ours. In every scenario ours
// must send an unsafe write no more often than the bare one.
func compare(t *testing.T, v variant, scenario func(*trial)) (bare, ours *trial) {
	run := func(protected bool) *trial {
		r := &trial{variant: v}
		synctest.Test(t, func(t *testing.T) {
			r.t, r.host, r.began = t, newHost(t), time.Now()
			r.call = v.call(newClient(t, protected), r.host.serve(t, v.http2, &r.provider))
			scenario(r)
		})
		require.NotContains(t, r.sends, "", "a request had no id")
		return r
	}
	bare, ours = run(false), run(true)
	t.Logf("%s: bare: %v; ours: %v", t.Name(), bare, ours)
	if v.write && !v.safeWrite {
		assert.LessOrEqual(t, ours.mostSends(), bare.mostSends(), "the sends of one unsafe write")
	}
	return bare, ours
}

// after returns a handler that waits before it calls next, unless its client leaves.
func after(wait time.Duration, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(wait):
			next(w, r)
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	panic(http.ErrAbortHandler) // or net/http would answer 200
}

// inTurn gives each request to the next handler, and the rest to the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) { handlers[min(int(n.Add(1)), len(handlers))-1](w, r) }
}
