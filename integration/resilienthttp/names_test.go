package resilienthttp_test

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestNamesMadeFromURLsCannotFillTheRegistry(t *testing.T) {
	const most, extra = 1000, 20
	byPath, inbound := func(r *http.Request) string { return r.URL.Path }, command.NewRegistry()
	shedder, err := resilienthttp.NewMiddleware(inbound, resilienthttp.ServerOptions{Name: "server", NameFunc: byPath})
	require.NoError(t, err)
	guarded := shedder.Wrap(http.NotFoundHandler())
	s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) { guarded.ServeHTTP(w, r) })
	c := protect(t, resilienthttp.Options{Base: s.base(), NameFunc: byPath})

	for i := range most + extra {
		c.expect(get(t, s.URL+"/users/"+strconv.Itoa(i)), 404)
	}
	assert.Equal(t, most+1, len(c.reg.Names()))
	assert.EqualValues(t, extra, c.stats().Calls)
	assert.Equal(t, most+1, len(inbound.Names()))

	stream := get(t, s.URL+"/feed")
	stream.Header.Set("Accept", "text/event-stream")
	c.expect(stream, 404)
	_, err = inbound.Stats("server.streams")
	require.NoError(t, err, "streams still stand apart")
}

func TestAcceptMayListSeveralKindsOfStream(t *testing.T) {
	for _, accept := range [][]string{{"application/x-ndjson, text/event-stream"}, {"application/x-ndjson", "text/event-stream"}} {
		h, reg := guard(t, resilienthttp.ServerOptions{}, func(http.ResponseWriter, *http.Request) {})
		s := serve(t, false, func(w http.ResponseWriter, r *http.Request, _ int64) { h.ServeHTTP(w, r) })
		req := get(t, s.URL)
		req.Header["Accept"] = accept
		_, _, err := fetch(s.Client(), req)
		require.NoError(t, err)
		assert.Contains(t, reg.Names(), "server.streams", accept)
	}
}
