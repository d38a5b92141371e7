package repeat_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/testutil/ports"
	"github.com/resilient/resilient/retrypolicy"
)

var message = repeat.Message{
	ID: "<!channel> & 'co'", Step: repeat.ThenStep, Request: "GET http://localhost/a", Attempts: 3, Error: "404 Not Found", Time: time.Unix(0, 0).UTC(),
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.Header().Set("Location", "/moved")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func send(t *testing.T, notifier func(string) (repeat.Notifier, error), url string) error {
	notify, err := notifier(url)
	require.NoError(t, err)
	return notify(t.Context(), message)
}

func TestSlackGetsEscapedText(t *testing.T) {
	slack := serve(t, answer(200, "ok"))
	require.NoError(t, send(t, repeat.Slack, slack.URL+"/services/T/B/x\n"))
	r := slack.requests()[0]
	assert.Equal(t, []string{"POST", "/services/T/B/x", "application/json"}, []string{r.Method, r.RequestURI, r.Header.Get("Content-Type")})
	assert.JSONEq(t, `{"mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "text":
		"Job &lt;!channel&gt; &amp; 'co' gave up on GET http://localhost/a after 3 attempts: 404 Not Found. The request before it had succeeded."}`, r.body)
}

func TestWebhookGetsTheFields(t *testing.T) {
	hook := serve(t, statuses(204))
	require.NoError(t, send(t, repeat.Webhook, "http://ann:pw@"+hook.host()))
	assert.JSONEq(t, `{"text": "`+message.String()+`", "id": "<!channel> & 'co'", "step": "then", "request": "GET http://localhost/a",
		"attempts": 3, "error": "404 Not Found", "time": "1970-01-01T00:00:00Z"}`, hook.requests()[0].body)
	_, password, _ := hook.requests()[0].BasicAuth()
	assert.Equal(t, "pw", password)
}

func TestSlackRetriesOnlyWhatMayMend(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		permanent  bool
	}{
		{429, "rate_limited", "429 Too Many Requests (rate_limited)", false},
		{408, "", "408 Request Timeout", false},
		{425, "", "425 Too Early", false},
		{503, "<html>", "503 Service Unavailable", false},
		{404, "no_service", "404 Not Found (no_service)", true},
		{400, "secret_path", "400 Bad Request", true},
		{307, "", "307 Temporary Redirect", true},
		{200, "<html>", `200 OK, but not Slack's "ok": check the address`, true},
	} {
		slack := serve(t, answer(c.status, c.body))
		err := send(t, repeat.Slack, slack.URL+"/secret_path")
		require.EqualError(t, err, "Slack webhook: "+c.want)
		assert.Equal(t, c.permanent, retrypolicy.IsPermanent(err), c.want)
		wait, _ := retrypolicy.AskedWait(err)
		assert.InDelta(t, 7, wait.Seconds(), 3)
		assert.Len(t, slack.requests(), 1)
	}
}

func TestNoErrorHoldsAWebhooksAddress(t *testing.T) {
	for _, notifier := range []func(string) (repeat.Notifier, error){repeat.Slack, repeat.Webhook} {
		for _, base := range []string{
			"http://" + ports.Address(t),
			strings.Replace(untrusted(t).URL, "127.0.0.1", "localhost", 1), // the certificate is for another name
			serve(t, raw("POST %s HTTP/1.1\r\n\r\n")).URL,
		} {
			err := send(t, notifier, base+"/hunter2")
			require.Error(t, err)
			assert.False(t, retrypolicy.IsPermanent(err))
			assert.NotRegexp(t, `hunter2|localhost|127\.0`, err.Error())
		}
		_, err := notifier("hooks.example/hunter2")
		require.ErrorContains(t, err, "webhook's URL must begin with http")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
