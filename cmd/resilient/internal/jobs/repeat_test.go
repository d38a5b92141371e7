package jobs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRepeatSendsWhatItsFlagsSay(t *testing.T) {
	t.Parallel()
	shell := newToolShell(t, "AUTH=Bearer "+canary)
	shell.stdin = "from a pipe"
	first, then := newScriptedSite(t, replyWith(200), replyWith(404)), newScriptedSite(t, replyWith(201))
	out := shell.run(0, "repeat", first.URL+"/a?"+canary, "-X", "put", "-H", "X-List: a, b", "--secret-header", "Authorization=AUTH",
		"--body", "text", "--expect-status", "404", "--expect-text", "ok", "--wait", "10ms", "--then", then.URL, "--then-body-file", "-")
	assert.Regexp(t, `^[-\d]+ [:\d]+ job \S+ started
.* PUT http://\S+/a\?\.\.\. attempt 1/10 failed \(\S+\): 200 OK; next in \S+
.* PUT http://\S+/a\?\.\.\. attempt 2/10 succeeded \(\S+\)
.* POST http://\S+ attempt 1/10 succeeded \(\S+\)
.* job \S+ succeeded
$`, out)
	hit := first.got()[1]
	assert.Equal(t, []string{"a, b", "Bearer " + canary, "text"}, []string{hit.Header.Get("X-List"), hit.Header.Get("Authorization"), hit.body})
	assert.Equal(t, "from a pipe", then.got()[0].body)
	assert.Empty(t, then.got()[0].Header.Get("Authorization"))
	assert.FileExists(t, shell.defaultStore())
}

func TestRepeatPrintsJSONAndGivesUpWithStatus1(t *testing.T) {
	t.Parallel()
	site, slack, hook := newScriptedSite(t, replyWith(503)), newScriptedSite(t, replyWith(403)), newScriptedSite(t, replyWith(200))
	shell := newToolShell(t, "RESILIENT_SLACK_WEBHOOK="+slack.URL+"/"+canary, "RESILIENT_WEBHOOK="+hook.secretURL())
	p := shell.start("repeat", site.secretURL(), "--max-attempts", "2", "--wait", "1ms", "--json", "--store", "memory")
	assert.Contains(t, p.exits(1), "its message was not sent: Slack webhook: 403 Forbidden")
	var events []string
	for text := range strings.Lines(p.stdout.String()) {
		var line jobLine
		require.NoError(t, json.Unmarshal([]byte(text), &line))
		events = append(events, line.Event+" "+line.Step)
	}
	assert.Equal(t, []string{"enqueued run", "attempt_failed run", "attempt_failed run", "attempt_failed give-up", "job_failed run"}, events)
	require.Len(t, hook.got(), 1)
	assert.NotContains(t, hook.got()[0].body, canary)
	assert.NotContains(t, p.output(), slack.host())
	assert.NoFileExists(t, shell.defaultStore())
}

func TestRepeatSaysThatItsMessageIsThrottledAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	site, slack := newScriptedSite(t, replyWith(404)), newScriptedSite(t, replyWith(429, "Retry-After", "1"), replyWith(200))
	out := newToolShell(t, "RESILIENT_SLACK_WEBHOOK="+slack.URL).run(1, "repeat", site.URL, "--id", "a", "--max-attempts", "1")
	assert.Regexp(t, `job a waits \S+, with no attempt spent: Slack webhook: 429 Too Many Requests`, out)
	assert.Contains(t, out, "message attempt 1/8 succeeded")
	assert.Len(t, slack.got(), 2)
}

func TestRepeatWithAFinishedIDRequestsNothing(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	site, slack := newScriptedSite(t, replyWith(500), replyWith(200)), newScriptedSite(t, replyWith(200))
	shell := newToolShell(t, "XDG_STATE_HOME="+state, "RESILIENT_SLACK_WEBHOOK="+slack.URL)
	args := []string{"repeat", site.secretURL(), "--id", "a", "--max-attempts", "1"}
	shell.run(1, args...)
	assert.Regexp(t, "(?s)gave up earlier.*500 Internal.*`resilient jobs retry a`", shell.run(1, args...))
	assert.Contains(t, shell.run(2, append(args, "--wait", "1s")...), "differs in wait")
	assert.Len(t, site.got(), 1)

	shell.run(0, "jobs", "retry", "a")
	assert.Contains(t, shell.run(0, args...), "attempt 1/1 succeeded")
	assert.Contains(t, shell.run(0, args...), "so nothing was requested")
	assert.Len(t, site.got(), 2)
	assert.Len(t, slack.got(), 1)
	assert.FileExists(t, filepath.Join(state, "resilient", "jobs.db"))
}

func TestRepeatTwiceAtOnceRunsOneJob(t *testing.T) {
	t.Parallel()
	shell, gate := newToolShell(t), make(chan struct{})
	site := newScriptedSite(t, replyAfter(gate, 503), replyWith(200))
	args := []string{"repeat", site.secretURL(), "--id", "a", "--wait", "1ms"}
	first := shell.start(args...)
	site.await(t, 1)
	second := shell.start(args...).prints("held by another process")
	close(gate)
	for _, p := range []*toolProcess{first, second} {
		assert.Regexp(t, `attempt 1/10 failed.*\n.*attempt 2/10 succeeded.*\n.*job a succeeded\n$`, p.exits(0))
	}
	assert.Len(t, site.got(), 2)
}

func TestJobCommandsExplainMistakesWithoutRepeatingSecrets(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyWith(200))
	require.NoError(t, os.WriteFile(filepath.Join(shell.home, "big"), make([]byte, 1<<20), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(shell.home, "notes"), []byte("not a database, but someone's notes"), 0o600))
	for line, want := range map[string]string{
		"repeat":                                     "give one URL",
		"repeat URL URL":                             "a second one after --then",
		"repeat localhost/?SECRET":                   "must begin with http://",
		"repeat URL --then ann:SECRET@localhost":     "then: the URL must begin",
		"repeat URL --then=":                         "--then is empty",
		"repeat URL --id=":                           "--id is empty",
		"repeat URL --then-method POST":              "then: the URL is missing",
		"repeat --wait URL":                          `for "--wait" flag`,
		"repeat URL --wait 20":                       "missing unit",
		"repeat URL --max-attempt 3":                 "the nearest is --max-attempts",
		"repeat URL -then=URL":                       "two hyphens",
		"repeat URL --max-attempts 0":                "use 1 or more",
		"repeat URL --lease 0":                       "--lease",
		"repeat URL -H SECRET":                       "has no colon",
		"repeat URL -H Authorization:SECRET":         "as a secret header",
		"repeat URL --secret-header X-Key:SECRET==":  "takes Name=VARIABLE",
		"repeat URL --secret-header X-Key=SECRET":    "give its name without $",
		"repeat URL --body-file big":                 "at most 128 KiB",
		"repeat URL --body-file absent":              "--body-file: open absent",
		"repeat URL --store pg://ann:SECRET@db":      "the store is not valid",
		"repeat URL --store localhost:2379":          "the store is not valid",
		"repeat URL --store etcd://ann:SECRET@local": "takes no user name",
		"repeat URL --store .":                       "it is a directory",
		"repeat URL --store notes":                   "not a database",
		"work URL":                                   "takes no argument",
		"work --store typo.db":                       "no such file",
		"work --store memory":                        "holds no jobs",
		"jobs lst":                                   "the commands are list",
		"jobs list --state done":                     "use one of waiting",
		"jobs list --store typo.db":                  "no such file",
		"jobs show":                                  "give one job's id",
		"jobs cancel URL":                            "not its URL",
		"jobs show b":                                "no such job in " + shell.defaultStore(),
	} {
		args := strings.Fields(strings.NewReplacer("URL", site.secretURL(), "SECRET", canary).Replace(line))
		assert.Contains(t, shell.run(2, args...), want, line)
	}
	assert.Contains(t, shell.with("RESILIENT_SLACK_WEBHOOK="+canary).run(2, "repeat", site.URL), "RESILIENT_SLACK_WEBHOOK: the Slack webhook's URL must begin")
	assert.Empty(t, site.got())
	assert.NoFileExists(t, filepath.Join(shell.home, "typo.db"))
	assert.Contains(t, shell.run(0, "jobs", "list"), "no jobs found")
}

func TestRepeatTakesNoEmptyBodyForAGet(t *testing.T) {
	t.Parallel()
	site := newScriptedSite(t, replyWith(200))
	assert.Contains(t, newToolShell(t).run(2, "repeat", site.URL, "--body-file", "-"), "--body-file: it is empty")
	assert.Empty(t, site.got())
}

func TestAURLInTheWrongFlagIsNotShown(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyWith(200))
	for _, flag := range []string{"--id", "--backoff", "--body-file"} {
		assert.Contains(t, shell.run(2, "repeat", site.URL, flag, site.secretURL()), flag+" takes no URL")
	}
	shell.run(2, "jobs", "list", "--state", site.secretURL())
	shell.run(0, "repeat", site.URL, "--id", site.URL+"/plain")
}
