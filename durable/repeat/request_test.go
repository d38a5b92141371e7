package repeat_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/testutil/ports"
)

func TestRequestsAreSentAsPlanned(t *testing.T) {
	first, then := serve(t, statuses(503, 200)), serve(t, statuses(200))
	_, err := run(t, repeat.Options{}, repeat.Plan{
		Until: repeat.Call{URL: "http://ann:pw@" + first.host() + "/a?b=c", Body: []byte("\xff body"), Header: http.Header{"x-tag": {"1", "2"}, "Host": {"virtual"}}},
		Then:  repeat.Call{URL: then.URL, Method: "put"},
	})
	require.NoError(t, err)
	require.Len(t, first.requests(), 2)
	for _, r := range first.requests() {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, []string{"POST", "/a?b=c", "ann", "pw", "virtual", "\xff body", `"job"`},
			[]string{r.Method, r.RequestURI, user, password, r.Host, r.body, r.Header.Get("Idempotency-Key")})
		assert.Equal(t, []string{"1", "2"}, r.Header["X-Tag"])
	}
	r := then.requests()[0]
	assert.Equal(t, []string{"PUT", `"job/then"`, "", ""}, []string{r.Method, r.Header.Get("Idempotency-Key"), r.Header.Get("X-Tag"), r.body})

	_, err = run(t, repeat.Options{}, once(repeat.Call{URL: then.URL, Method: "POST", Header: http.Header{"Idempotency-Key": {""}, "User-Agent": {""}}}))
	require.NoError(t, err)
	assert.NotContains(t, then.requests()[1].Header, "Idempotency-Key")
	assert.NotContains(t, then.requests()[1].Header, "User-Agent")
}

func TestExpectations(t *testing.T) {
	for _, c := range []struct {
		call       repeat.Call
		status     int
		body, want string
	}{
		{repeat.Call{}, 204, "", ""},
		{repeat.Call{}, 304, "", "304 Not Modified"},
		{repeat.Call{Status: "404, 410"}, 410, "", ""},
		{repeat.Call{Status: "404"}, 200, "", "200 OK"},
		{repeat.Call{Status: "3XX"}, 302, "", ""},
		{repeat.Call{Text: "done"}, 200, "pending", "200 OK, without the expected text"},
		{repeat.Call{Text: "done"}, 500, "done", "500 Internal Server Error"},
		{repeat.Call{Text: "done"}, 200, strings.Repeat("don", 1<<20) + "e", ""},
	} {
		c.call.URL = serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}).URL
		result, _ := run(t, repeat.Options{}, once(c.call))
		assert.Equal(t, c.want, result.History[0].Error)
	}
}

func TestAnEndlessBodyDoesNotHoldUpASuccess(t *testing.T) {
	stream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "ready")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	_, err := run(t, repeat.Options{}, repeat.Plan{Until: repeat.Call{URL: stream.URL}, Then: repeat.Call{URL: stream.URL, Text: "ready"}, MaxAttempts: 1})
	require.NoError(t, err)
}

func TestHeadersFollowARedirectOnlyWithinTheirOrigin(t *testing.T) {
	t.Setenv("REPEAT_TEST_KEY", "hunter2")
	other := serve(t, statuses(200))
	mux := http.NewServeMux()
	mux.Handle("/a", redirectTo("/b", 302))
	mux.Handle("/b", redirectTo(other.URL, 302))
	origin := serve(t, mux.ServeHTTP)
	_, err := run(t, repeat.Options{}, once(repeat.Call{
		URL: origin.URL + "/a?hunter2", Header: http.Header{"X-Plain": {"hunter2"}},
		SecretHeader: map[string]string{"X-Key": "REPEAT_TEST_KEY", "Authorization": "REPEAT_TEST_KEY"},
	}))
	require.NoError(t, err)
	assert.Equal(t, "hunter2", origin.requests()[1].Header.Get("X-Key"))
	assert.Empty(t, origin.requests()[1].Referer())
	assert.NotContains(t, fmt.Sprint(other.requests()[0].Header), "hunter2")
}

func TestARedirectDoesNotTurnAPostIntoASuccessfulGet(t *testing.T) {
	for status, want := range map[int]string{301: "", 302: "", 303: "GET ", 307: "POST data", 308: "POST data"} {
		target := serve(t, statuses(200))
		_, err := run(t, repeat.Options{}, once(repeat.Call{URL: serve(t, redirectTo(target.URL, status)).URL, Body: []byte("data")}))
		if want == "" {
			assert.ErrorContains(t, err, "would turn POST into GET")
			assert.Empty(t, target.requests())
		} else if assert.NoError(t, err) {
			assert.Equal(t, want, target.requests()[0].Method+" "+target.requests()[0].body)
		}
	}
}

// raw answers with bytes that need not be HTTP. %s stands for the request's target.
func raw(format string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
			_, _ = io.WriteString(conn, strings.ReplaceAll(format, "%s", r.RequestURI))
			conn.Close()
		}
	}
}

func untrusted(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(statuses(200))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestFailuresNameTheirCauseAndNoSecret(t *testing.T) {
	at := func(h http.HandlerFunc) string { return serve(t, h).URL }
	for _, c := range []struct{ base, want string }{
		{"http://" + ports.Address(t), "refused"},
		{untrusted(t).URL, "certificate"},
		{"https://" + serve(t, statuses(200)).host(), "HTTP response to HTTPS client"},
		{at(raw("")), "the server closed the connection"},
		{at(raw("GET %s HTTP/1.1\r\n\r\n")), "malformed HTTP status code"},
		{at(raw("HTTP/1.1 200 OK\r\n%s\r\n\r\n")), "malformed MIME header"},
		{at(raw("HTTP/1.1 200 OK\r\n %s\r\n\r\n")), "malformed MIME header"},
		{at(raw("HTTP/1.1 200 OK\r\nContent-Length: %s\r\n\r\n")), "Content-Length"},
		{at(raw("HTTP/1.1 500 %s\r\n\r\n%s")), "500 Internal Server Error"},
		{at(raw("HTTP/1.1 302 Found\r\nLocation: http://[%s\r\n\r\n")), "Location"},
		{at(raw("HTTP/1.1 302 Found\r\nLocation: %s\r\n\r\n")), "more than 10 redirects"},
		{at(raw("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n%s")), "200 OK, but reading the body"},
	} {
		var in inbox
		url := strings.Replace(c.base, "://", "://hunter2:hunter2@", 1) + "/path?token=hunter2#hunter2"
		plan := once(repeat.Call{URL: url, Text: "done"})
		result, err := run(t, in.options(), plan)
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, "GET "+c.base+"/path?...", in.messages[0].Request)
		assert.NotContains(t, fmt.Sprintf("%v %+v %+v %v %+v", err, result.History, result.Failure, in.messages, plan), "hunter2")
	}
}

func TestTheAllowListHoldsForRedirectsAndInOtherProcesses(t *testing.T) {
	outside, inside := serve(t, statuses(200)), serve(t, statuses(200))
	out, in := serve(t, redirectTo(outside.URL+"?hunter2", 307)), serve(t, redirectTo(inside.URL, 307))
	store := durable.NewMemoryStore()
	strict, _ := open(t, store, repeat.Options{Allow: []string{out.host(), in.host(), inside.host()}})
	lax, _ := open(t, store, repeat.Options{})

	require.ErrorIs(t, strict.Enqueue(t.Context(), "a", once(repeat.Call{URL: outside.URL})), repeat.ErrNotAllowed)
	require.ErrorIs(t, strict.Enqueue(t.Context(), "a", repeat.Plan{Until: repeat.Call{URL: in.URL}, Then: repeat.Call{URL: outside.URL}}), repeat.ErrNotAllowed)
	_, err := strict.Do(t.Context(), "a", once(repeat.Call{URL: in.URL}))
	require.NoError(t, err)

	plan := once(repeat.Call{URL: out.URL})
	for id, pair := range map[string][2]*repeat.Repeater{"stored list": {strict, lax}, "own list": {lax, strict}} {
		require.NoError(t, pair[0].Enqueue(t.Context(), id, plan))
		_, err = pair[1].Do(t.Context(), id, plan)
		require.ErrorContains(t, err, `307 Temporary Redirect, not followed: "`+outside.URL+`" is not on the allow-list`)
	}
	assert.Empty(t, outside.requests())
}

func TestAJobOffThisProcesssListIsLeftForAnother(t *testing.T) {
	ours, theirs := serve(t, statuses(200)), serve(t, statuses(200))
	store := durable.NewMemoryStore()
	_, here := open(t, store, repeat.Options{Allow: []string{ours.host()}})
	other, there := open(t, store, repeat.Options{Allow: []string{theirs.host()}})
	require.NoError(t, other.Enqueue(t.Context(), "a", once(repeat.Call{URL: theirs.URL})))

	require.NoError(t, here.Drain(t.Context()))
	require.Empty(t, theirs.requests())
	require.NoError(t, there.Drain(t.Context()))
	job, err := there.Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, durable.Succeeded, job.State)
}

func TestAServerThatReplaysAnswersByKeyCanBePolled(t *testing.T) {
	var keys sync.Map
	answer := statuses(404, 200)
	polled, then := serve(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if _, known := keys.LoadOrStore(key, true); known && key != "" {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		answer(w, r)
	}), serve(t, statuses(200))
	_, err := run(t, repeat.Options{}, repeat.Plan{Until: repeat.Call{URL: polled.URL}, Then: repeat.Call{URL: then.URL}})
	require.NoError(t, err)
	assert.Equal(t, `"job/then"`, then.requests()[0].Header.Get("Idempotency-Key"))
}

func TestTextThatIsNotUTF8IsNamed(t *testing.T) {
	const url = "http://localhost"
	assert.ErrorContains(t, once(repeat.Call{URL: url, Text: "caf\xe9"}).Validate(), "the expected text is not UTF-8")
	assert.ErrorContains(t, once(repeat.Call{URL: url, Header: http.Header{"X-Name": {"caf\xe9"}}}).Validate(), "X-Name is not UTF-8")
}
