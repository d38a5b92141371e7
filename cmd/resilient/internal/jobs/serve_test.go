//go:build unix

package jobs

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"golang.org/x/text/encoding/unicode"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

const serveTestToken = "a-long-token-" + canary

type serveProcess struct {
	*toolProcess
	address, authorization string
	tls                    *tls.Config
}

func startServe(shell toolShell, args ...string) serveProcess {
	p := shell.with("RESILIENT_SERVE_TOKEN=" + serveTestToken).start(append([]string{"serve", "--listen", "127.0.0.1:0", "--wait", "1ms", "--json"}, args...)...)
	first, _, _ := strings.Cut(p.prints("}\n").stdout.String(), "\n")
	var line jobLine
	require.NoError(shell.t, json.Unmarshal([]byte(first), &line))
	return serveProcess{toolProcess: p, address: line.Address, authorization: "Bearer " + serveTestToken}
}

// call returns the body of an answer that must have that status. A body with a { is sent as JSON.
func (s serveProcess) call(status int, method, path, body string) string {
	s.t.Helper()
	req, err := http.NewRequest(method, s.address+path, strings.NewReader(body))
	require.NoError(s.t, err)
	req.Header.Set("Authorization", s.authorization)
	if strings.Contains(body, "{") {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := (&http.Transport{TLSClientConfig: s.tls, DisableKeepAlives: true}).RoundTrip(req)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, status, resp.StatusCode, "%s %s: %s", method, path, answer)
	assert.NotContains(s.t, string(answer), canary)
	return string(answer)
}

// finish polls the job that an answer names.
func (s serveProcess) finish(answer string) (job shownJob) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(answer), &job))
	for deadline := time.Now().Add(processWait); !durable.State(job.State).Finished(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), s.output())
		answer, job = s.call(200, "GET", "/jobs/"+job.ID, ""), shownJob{}
		require.NoError(s.t, json.Unmarshal([]byte(answer), &job))
	}
	return job
}

func TestServeRunsJobsGivenAsQueryFormOrJSON(t *testing.T) {
	t.Parallel()
	link, final, slack := newScriptedSite(t, replyWith(404), replyWith(200)), newScriptedSite(t, replyWith(500), replyWith(500), replyWith(202)), newScriptedSite(t, replyWith(200))
	s := startServe(newToolShell(t, "RESILIENT_SLACK_WEBHOOK="+slack.URL), "--allow", link.host()+","+final.host())
	form := url.Values{"link": {link.secretURL()}, "finalLink": {final.secretURL()}, "maxAttempts": {"2"}}.Encode()

	job := s.finish(s.call(202, "POST", "/jobs?"+form, ""))
	assert.Equal(t, []any{"failed", "then", 2, "500 Internal Server Error"}, []any{job.State, job.Step, job.Attempt, job.Error})
	assert.Len(t, slack.got(), 1)
	assert.Equal(t, "token="+canary, final.got()[0].URL.RawQuery)

	assert.Equal(t, 202, s.finish(s.call(202, "POST", "/jobs", form+"&id=b")).Status)
	s.call(202, "POST", "/jobs", `{"id": "b", "link": "`+link.secretURL()+`", "finalLink": "`+final.secretURL()+`", "maxAttempts": 2}`)
	assert.Contains(t, s.call(409, "POST", "/jobs", "id=b&link="+link.URL), "differs in")
	s.call(409, "DELETE", "/jobs/b", "")
	assert.Len(t, link.got(), 3)
	s.signal(syscall.SIGTERM).exits(0)
}

func TestServeReadsABodyAsEditorsSaveIt(t *testing.T) {
	t.Parallel()
	site := newScriptedSite(t, replyWith(200))
	s := startServe(newToolShell(t), "--allow", site.host())
	object := func(id string) string {
		return `{"link": "` + site.URL + `/é", "maxAttempts": 2.0, "id": ` + id + "}\r\n"
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(object(`"utf16"`))
	require.NoError(t, err)
	for id, body := range map[string]string{
		"bom":              "\uFEFF" + object(`"bom"`),
		"utf16":            utf16,
		"form":             "\uFEFFlink=" + site.URL + "/é&maxAttempts=2&id=form\r\n",
		"9007199254740993": object("9007199254740993"),
	} {
		job := s.finish(s.call(202, "POST", "/jobs", body))
		assert.Equal(t, []any{id, 2, "GET " + site.URL + "/%C3%A9"}, []any{job.ID, job.Plan.MaxAttempts, job.Plan.Until.Request})
	}
}

func TestServeRefusesBadRequests(t *testing.T) {
	t.Parallel()
	shell, site, outside := newToolShell(t), newScriptedSite(t, replyNever), newScriptedSite(t, replyWith(200))
	s := startServe(shell, "--allow", site.host())
	link := "link=" + site.URL
	for _, authorization := range []string{"", "Bearer", "Bearer " + serveTestToken[1:], "Basic " + serveTestToken, serveTestToken} {
		stranger := s
		stranger.authorization = authorization
		stranger.call(401, "POST", "/jobs", link)
		stranger.call(401, "GET", "/jobs/a", "")
		stranger.call(401, "DELETE", "/jobs/a", "")
	}
	for body, want := range map[string]string{
		"":                                    "link: the URL is missing",
		"link=localhost?" + canary:            "link: the URL must begin",
		link + "&finalLink=/next":             "finalLink: the URL must begin",
		link + "?a=1&" + canary + "=2":        "percent-encode",
		link + "&" + link:                     "more than once",
		link + "&maxAttempts=0":               "from 1 to 1000",
		link + "&maxAttempts=1001":            "from 1 to 1000",
		link + "&id=../a":                     "id: use",
		link + "%zz" + canary:                 "cannot be read",
		`{"link": ["` + canary + `"]}`:        "a string or a number",
		"{\"link\": \"http://a/caf\xe9\"}":    "not UTF-8",
		`{"link": ` + canary:                  "not a JSON object",
		`{"link": "x", "maxAttempts": 1.5e0}`: "whole number",
	} {
		assert.Contains(t, s.call(400, "POST", "/jobs", body), want, body)
	}
	s.call(413, "POST", "/jobs", link+strings.Repeat("/", 40<<10))
	s.call(405, "GET", "/jobs?"+link, "")
	s.call(403, "POST", "/jobs", "link="+url.QueryEscape(outside.secretURL()))
	s.call(403, "POST", "/jobs", link+"&finalLink="+outside.URL)
	s.call(403, "POST", "/jobs", "link=http://"+site.host()+"@"+outside.host())
	assert.Contains(t, shell.run(0, "jobs", "list"), "no jobs found")
	assert.Empty(t, outside.got())

	shell.run(0, "repeat", outside.URL, "--id", "not-served")
	s.call(404, "GET", "/jobs/not-served", "")
	s.call(404, "DELETE", "/jobs/not-served", "")
	s.call(202, "POST", "/jobs", link+"&id=a")
	assert.Contains(t, s.call(200, "DELETE", "/jobs/a", ""), `"state":"canceled"`)
}

func TestServedJobsFollowNoRedirectOffTheListInAnyWorker(t *testing.T) {
	t.Parallel()
	shell, outside, inside := newToolShell(t), newScriptedSite(t, replyWith(200)), newScriptedSite(t, replyWith(200))
	away := replyWith(302, "Location", outside.secretURL())
	site := newScriptedSite(t, replyWith(302, "Location", inside.URL), away, replyNever, away)
	s := startServe(shell, "--allow", site.host(), "--allow", inside.host(), "--lease", "2s")
	refused := `302 Found, not followed: "` + outside.URL + `" is not on the allow-list`

	assert.Equal(t, "succeeded", s.finish(s.call(202, "POST", "/jobs", "link="+site.URL)).State)
	assert.Equal(t, refused, s.finish(s.call(202, "POST", "/jobs", "maxAttempts=1&link="+site.URL)).Error)

	s.call(202, "POST", "/jobs", "id=a&maxAttempts=2&link="+site.URL)
	site.await(t, 3)
	s.signal(syscall.SIGKILL).exits(-1)
	assert.Contains(t, shell.run(1, "work"), refused)
	assert.Empty(t, outside.got())
}

func TestServeOverTLSOutlastsItsStore(t *testing.T) {
	t.Parallel()
	shell, cluster := etcdShell(t, etcdtest.Options{TLS: true})
	site, files := newScriptedSite(t, replyWith(200)), cluster.Config()
	s := startServe(shell, "--allow", site.host(), "--tls-cert", files.CertFile, "--tls-key", files.KeyFile)
	var err error
	s.tls, err = transport.TLSInfo{TrustedCAFile: files.CAFile}.ClientConfig()
	require.NoError(t, err)

	cluster.Kill(0)
	assert.Contains(t, s.call(503, "POST", "/jobs", "id=a&link="+site.URL), "etcd at")
	cluster.Restart(0)
	cluster.WaitReady()
	assert.Equal(t, "succeeded", s.finish(s.call(202, "POST", "/jobs", "id=a&link="+site.URL)).State)
}

func TestServeNeedsATokenAnAllowListAndAFreePort(t *testing.T) {
	t.Parallel()
	shell, taken := newToolShell(t), newScriptedSite(t, replyWith(200)).host()
	args := []string{"serve", "--listen", taken, "--allow", taken}
	assert.Contains(t, shell.run(2, args...), "set RESILIENT_SERVE_TOKEN")
	assert.Contains(t, shell.with("RESILIENT_SERVE_TOKEN="+canary).run(2, args...), "at least 16")
	shell = shell.with("RESILIENT_SERVE_TOKEN=" + serveTestToken)
	assert.Contains(t, shell.run(2, args[:3]...), "with --allow")
	assert.Contains(t, shell.run(2, append(args, "--allow", "*")...), "entry 2 of the allow-list")
	assert.Contains(t, shell.run(2, args...), "give a free host:port")
	assert.Equal(t, "127.0.0.1:8470", serveCommand().Flag("listen").DefValue)
}

func TestServeKnowsARepeatedPostAfterItsFlagsHaveChanged(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyWith(200))
	post := "id=a&link=" + site.URL
	s := startServe(shell, "--allow", site.host())
	s.finish(s.call(202, "POST", "/jobs", post))
	s.signal(syscall.SIGTERM).exits(0)

	s = startServe(shell, "--allow", site.host(), "--timeout", "1m", "--max-attempts", "3")
	s.call(202, "POST", "/jobs", post)
	assert.Contains(t, s.call(409, "POST", "/jobs", post+"&maxAttempts=3"), "differs in max_attempts:")
	s.call(409, "POST", "/jobs", post+"/other")
	s.call(409, "POST", "/jobs", post+"&finalLink="+site.URL)
	assert.Len(t, site.got(), 1)
}
