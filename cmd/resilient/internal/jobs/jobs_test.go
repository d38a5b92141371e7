package jobs

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/retrypolicy"
)

func TestJobsWorkBesideARunningJob(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t, "KEY="+canary), newScriptedSite(t, replyWith(404), replyNever, replyWith(200))
	assert.Contains(t, shell.run(0, "work"), "done: 0 jobs")
	assert.NoFileExists(t, shell.defaultStore())
	args := []string{"repeat", site.secretURL(), "--id", "a", "--wait", "1ms", "-H", "X-Plain: " + canary, "--secret-header", "X-Key=KEY", "--body", canary}
	p := shell.start(args...)
	site.await(t, 2)

	assert.Regexp(t, `\na +running +run +2/10 +\S+ ago +POST http://\S+/path\?\.\.\. +404 Not Found\n$`, shell.run(0, "jobs", "list"))
	assert.Contains(t, shell.run(0, "jobs", "list", "--state", "running", "--json"), `"id":"a"`)
	assert.Contains(t, shell.run(0, "jobs", "list", "--state", "failed"), "no jobs found")
	assert.Contains(t, shell.run(0, "jobs", "show", "a", "--payload"), "headers X-Plain, X-Key from $KEY")
	assert.Contains(t, shell.run(2, "jobs", "retry", "a"), "its state is running")

	out := shell.run(2, "jobs", "cancel", "absent", "a")
	assert.Contains(t, out, "job a is canceled")
	assert.Contains(t, out, `job "absent": no such job`)
	assert.Contains(t, p.exits(2), "job a was canceled")
	assert.Contains(t, shell.run(2, args...), "was canceled earlier")

	assert.Contains(t, shell.run(2, "jobs", "cancel", "a"), "was canceled already")
	assert.Contains(t, shell.run(0, "jobs", "retry", "a"), "`resilient work`")
	assert.Contains(t, shell.run(0, "work"), "done: 1 job succeeded")
	assert.Equal(t, 200, shell.job("a").Status)
}

func TestJobsShowOtherProgramsJobsAsText(t *testing.T) {
	t.Parallel()
	shell := newToolShell(t)
	store, err := sqlitestore.Open(t.Context(), shell.defaultStore())
	require.NoError(t, err)
	defer store.Close()
	queue, err := durable.New(store, durable.Options{})
	require.NoError(t, err)
	defer queue.Close()
	mail, err := durable.Register(queue, durable.Spec[string, int]{Kind: "mail", Run: func(context.Context, string) (int, error) {
		return 0, retrypolicy.Permanent(errors.New("two\nlines\t\x1b[2J"))
	}})
	require.NoError(t, err)
	_, err = mail.Do(t.Context(), "failed", "private")
	require.Error(t, err)
	require.NoError(t, mail.Enqueue(t.Context(), "waiting", "private"))

	out := shell.run(0, "jobs", "list") + shell.run(0, "jobs", "show", "failed") + shell.run(0, "jobs", "show", "failed", "--json")
	assert.Equal(t, 3, strings.Count(out, "two lines  [2J"))
	assert.NotContains(t, out, "private")
	assert.Contains(t, shell.run(0, "jobs", "show", "failed", "--payload"), `"private"`)
	shell.run(0, "work")
	assert.Equal(t, "waiting", shell.job("waiting").State)

	assert.Equal(t, "kind mail is paused\n", shell.run(0, "jobs", "pause", "mail"))
	assert.Regexp(t, `\nmail +1 +0 +0 +1 +0 +\S+ ago +yes\n$`, shell.run(0, "jobs", "stats"))
	assert.Contains(t, shell.run(2, "jobs", "pause", "mial"), `unknown kind "mial"`)
	assert.Contains(t, shell.run(1, "jobs", "pause", "mail"), "was paused already")
	assert.Contains(t, shell.run(2, "jobs", "pause", "a/b"), "unknown kind")
	assert.Regexp(t, `^kind mail is resumed\n.*unknown kind "sms"`, shell.run(2, "jobs", "resume", "sms", "mail"))
	assert.Contains(t, shell.run(1, "jobs", "resume", "mail"), "was not paused")
	assert.Contains(t, shell.run(0, "jobs", "stats", "--json"), `"paused":0`)

	_, err = store.Commit(t.Context(), []durable.Write{{ID: "damaged", Data: []byte("{"), Key: "mail/e/0000000000000001/damaged"}})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)waiting +waiting.*"damaged": unreadable.*1 job could not be read`, shell.run(2, "jobs", "list"))
}
