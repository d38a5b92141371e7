package resilienthttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestClientThatLeavesAProxyIsACancellationAndNoPanic(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		backend := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
			_ = http.NewResponseController(w).Flush() // which fails if the client leaves at once
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // so that the response never ends well
		})
		proxy := httputil.NewSingleHostReverseProxy(command.Must(url.Parse(backend.URL)))
		proxy.Transport = backend.protected(t).Transport
		h, reg := guard(t, resilienthttp.ServerOptions{}, proxy.ServeHTTP)
		ended := make(chan any, 1)
		front := serve(t, h2, func(w http.ResponseWriter, r *http.Request, _ int64) {
			defer func() { ended <- recover() }()
			h.ServeHTTP(w, r)
		})

		resp, err := front.Client().Do(get(t, front.URL))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, http.ErrAbortHandler, <-ended, "net/http still hears of it")
		st := command.Must(reg.Stats("server"))
		assert.Zero(t, st.Count(events.Panicked))
		assert.EqualValues(t, 1, st.Count(events.CallCanceled))
	})
}

func TestPortOutOfRangeIsAMalformedRequest(t *testing.T) {
	c := serve(t, false, answer(200)).protected(t)
	require.ErrorContains(t, c.fails(get(t, "http://127.0.0.1:99999/")), "invalid port") // no socket is opened
	assert.Zero(t, c.stats().Count(events.Retrying))
}

func TestOtherPanicAfterTheClientLeftKeepsItsValueAndStack(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	h, reg := guard(t, resilienthttp.ServerOptions{}, func(http.ResponseWriter, *http.Request) {
		leave()
		crashLate()
	})
	defer func() {
		assert.Equal(t, problems{"late"}, recover())
		assert.Contains(t, string(debug.Stack()), "crashLate")
		assert.EqualValues(t, 1, new(command.Must(reg.Stats("server"))).Count(events.Panicked))
	}()
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
}

func crashLate() { panic(problems{"late"}) }
