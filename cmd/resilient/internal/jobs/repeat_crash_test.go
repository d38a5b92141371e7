//go:build unix

package jobs

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

func etcdShell(t *testing.T, o etcdtest.Options) (toolShell, *etcdtest.Cluster) {
	cluster := etcdtest.Start(t, o)
	c := cluster.Config()
	return newToolShell(t, "RESILIENT_STORE="+c.URL, "RESILIENT_ETCD_CA="+c.CAFile, "RESILIENT_ETCD_CERT="+c.CertFile,
		"RESILIENT_ETCD_KEY="+c.KeyFile, "RESILIENT_ETCD_USER="+c.Username, "RESILIENT_ETCD_PASSWORD="+c.Password), cluster
}

// Each job succeeds at its third first request, fails its three second requests
// and sends its message at the second try, wherever its process is killed.
func TestRepeatResumesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"sqlite", "etcd"} {
		for _, resumer := range []string{"repeat", "work"} {
			t.Run(store+"/"+resumer, func(t *testing.T) {
				t.Parallel()
				shell := newToolShell(t)
				if store == "etcd" {
					shell, _ = etcdShell(t, etcdtest.Options{TLS: true, Auth: true})
				}
				killAndResume(t, shell.with("KEY=header-"+canary), resumer)
			})
		}
	}
}

func killAndResume(t *testing.T, shell toolShell, resumer string) {
	const asked = 3 * time.Second
	type crash struct {
		id    string
		step  int
		waits bool
		sites [3]*scriptedSite
		args  []string
	}
	slack := newScriptedSite(t, replyWith(200))
	var crashes []*crash
	for i := range 6 {
		c := &crash{id: fmt.Sprint("job-", i), step: i / 2, waits: i%2 == 1}
		scripts := [3][]http.HandlerFunc{
			{replyWith(404), replyWith(503), replyWith(200)},
			{replyWith(400), replyWith(503), replyWith(500)},
			{replyWith(503), replyWith(200)},
		}
		last := len(scripts[c.step]) - 2 // the last attempt before the kill
		if scripts[c.step][last] = replyNever; c.waits {
			scripts[c.step][last] = replyWith(502, "Retry-After", fmt.Sprint(asked.Seconds()))
		}
		if c.step < 2 {
			scripts[2] = scripts[2][1:]
		}
		for step, script := range scripts {
			c.sites[step] = newScriptedSite(t, script...)
		}
		c.args = []string{
			"repeat", c.sites[0].secretURL(), "--then", c.sites[1].secretURL(), "--then-secret-header", "X-Key=KEY",
			"--id", c.id, "--max-attempts", "3", "--wait", "10ms", "--lease", "2s",
		}
		p := shell.with("RESILIENT_SLACK_WEBHOOK=" + c.sites[2].URL + "/" + canary).start(c.args...)
		if c.sites[c.step].await(t, last+1); c.waits {
			p.prints("502 Bad Gateway")
		}
		p.signal(syscall.SIGKILL).exits(-1)
		crashes = append(crashes, c)
	}

	if resumer == "work" {
		out := shell.with("RESILIENT_SLACK_WEBHOOK="+slack.URL+"/"+canary).run(1, "work")
		assert.Contains(t, out, "6 jobs gave up")
		assert.Equal(t, 6, strings.Count(out, "taken over from a process that died"))
	} else {
		var resumed []*toolProcess
		for _, c := range crashes {
			resumed = append(resumed, shell.with("RESILIENT_SLACK_WEBHOOK="+slack.URL+"/"+canary).start(c.args...))
		}
		for _, p := range resumed {
			assert.Contains(t, p.exits(1), "resumed at attempt")
		}
	}

	var messages string
	for _, hit := range slack.got() {
		messages += hit.body
	}
	assert.NotContains(t, messages, canary)
	for _, c := range crashes {
		assert.Equal(t, 1, strings.Count(messages, "Job "+c.id+" gave up on GET "+c.sites[1].URL+"/path?... after 3 attempts: 500"), c.id)
		require.Len(t, c.sites[0].got(), 3, c.id)
		require.Len(t, c.sites[1].got(), 3, c.id)
		assert.Equal(t, "header-"+canary, c.sites[1].got()[2].Header.Get("X-Key"))
		job := shell.job(c.id)
		assert.Equal(t, "failed", job.State)
		interrupted := []int{1, 4, 6}[c.step]
		if before, after := job.Attempts[interrupted], job.Attempts[interrupted+1]; c.waits {
			assert.GreaterOrEqual(t, after.Started.Sub(before.Ended), asked, c.id)
		} else {
			assert.Contains(t, before.Error, "its process died", c.id)
		}
	}
}

func TestFirstSignalLetsARequestFinishAndASecondStopsAtOnce(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"repeat", "work"} {
		shell, gate := newToolShell(t), make(chan struct{})
		site := newScriptedSite(t, replyWith(500), replyAfter(gate, 500), replyNever)
		args := []string{"repeat", site.URL, "--id", "a", "--max-attempts", "1"}
		shell.run(1, args...)
		start := func(hits int) *toolProcess {
			shell.run(0, "jobs", "retry", "a")
			p := shell.start(map[string][]string{"repeat": args, "work": {"work", "--forever"}}[command]...)
			site.await(t, hits)
			return p.signal(syscall.SIGTERM).prints("a second signal stops at once")
		}
		p := start(2)
		close(gate)
		p.wait()
		assert.Equal(t, "500 Internal Server Error", shell.job("a").Error)

		shell.run(1, "work") // its last step is left
		began := time.Now()
		start(3).signal(syscall.SIGTERM).wait()
		assert.Less(t, time.Since(began), shutdownTimeout)
		assert.Contains(t, shell.run(1, args...), ": attempt interrupted: its process shut down\n")
		assert.Len(t, site.got(), 3, "its one attempt was spent")
	}
}

func TestRepeatAfterCtrlCResumesAtOnce(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyNever, replyWith(200))
	args := []string{"repeat", site.secretURL(), "--max-attempts", "2", "--wait", "1h", "--lease", "1h", "--store", "my jobs.db"}
	p := shell.start(args...)
	site.await(t, 1)
	out := p.signal(os.Interrupt).prints("second signal").signal(os.Interrupt).exits(2)
	_, id, found := strings.Cut(strings.TrimSpace(out), "run this command with --id ")
	require.True(t, found, out)
	assert.Contains(t, out, "`resilient jobs cancel "+id+" --store 'my jobs.db'`")
	assert.Contains(t, shell.run(0, append(args, "--id", id)...), "attempt 2/2 succeeded")

	site = newScriptedSite(t, replyWith(500))
	out = shell.start("repeat", site.URL, "--store", "memory").prints("next in 20s").signal(syscall.SIGTERM).exits(2)
	assert.NotContains(t, out, "stays stored")
}

func TestWorkLeavesWhatItsEnvironmentCannotFinish(t *testing.T) {
	t.Parallel()
	shell, site, hook := newToolShell(t), newScriptedSite(t, replyNever, replyWith(500)), newScriptedSite(t, replyWith(204))
	key, webhook := "KEY=header-"+canary, "RESILIENT_WEBHOOK="+hook.URL+"/hook-"+canary
	args := []string{"repeat", site.URL, "--id", "a", "--secret-header", "Authorization=KEY", "--max-attempts", "2", "--wait", "1ms", "--lease", "2s"}
	p := shell.with(key, webhook).start(args...)
	site.await(t, 1)
	p.signal(syscall.SIGKILL).exits(-1)

	assert.Contains(t, shell.run(2, "work"), "the environment variable KEY, for the header Authorization, is not set")
	assert.Contains(t, shell.run(2, args...), "the environment variable KEY, for the header Authorization, is not set")
	assert.Len(t, site.got(), 1)
	assert.Contains(t, shell.with(key).run(2, "work"), "owes a message")
	assert.Len(t, site.got(), 2)
	assert.Contains(t, shell.with(webhook).run(1, args...), "message attempt 1/8 succeeded")
	assert.Len(t, hook.got(), 1)

	for _, suffix := range []string{"", "-wal"} {
		stored, _ := os.ReadFile(shell.defaultStore() + suffix)
		assert.NotContains(t, string(stored), canary)
	}
}

func TestJobsShowsAJobWhoseProcessDied(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyNever)
	p := shell.start("repeat", site.URL, "--id", "a", "--lease", "2s")
	site.await(t, 1)
	assert.False(t, shell.job("a").Abandoned)
	p.signal(syscall.SIGKILL).exits(-1)
	for deadline := time.Now().Add(processWait); !strings.Contains(shell.run(0, "jobs", "list"), "running (abandoned)"); time.Sleep(300 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline))
	}
}

func TestRepeatStopsWhenItsFileCannotGrow(t *testing.T) {
	t.Parallel()
	shell, gate := newToolShell(t), make(chan struct{})
	site := newScriptedSite(t, func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-gate:
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	args := []string{"repeat", site.URL, "--id", "a", "--wait", "1ms", "--max-attempts", "1000", "--lease", "2s"}
	limited := shell
	limited.wrapper = []string{"/bin/sh", "-c", `ulimit -f 400; exec "$@"`, "sh"}
	out := limited.run(2, args...)
	assert.Contains(t, out, "check its disk")
	assert.Contains(t, out, "The job stays stored")
	made := len(site.got())
	require.Positive(t, made)

	close(gate)
	assert.Contains(t, shell.run(0, args...), fmt.Sprintf("attempt %d/1000 succeeded", made+1))
}

func TestRepeatThroughAnOutageOfEtcd(t *testing.T) {
	t.Parallel()
	shell, cluster := etcdShell(t, etcdtest.Options{TLS: true, Auth: true})
	gate := make(chan struct{})
	site := newScriptedSite(t, replyAfter(gate, 503), replyWith(200))
	args := []string{"repeat", site.URL, "--id", "a", "--wait", "1ms", "--lease", "2s"}
	assert.Contains(t, shell.with("RESILIENT_ETCD_PASSWORD="+canary).run(2, args...), "authentication failed")

	p := shell.start(args...)
	site.await(t, 1)
	cluster.Kill(0)
	close(gate)
	address := strings.TrimPrefix(cluster.URL(), "etcd://")
	assert.Regexp(t, `(?s)etcd at `+address+`.*The job stays stored`, p.exits(2))
	assert.Contains(t, shell.run(2, args...), "etcd at "+address)
	assert.Len(t, site.got(), 1)

	cluster.Restart(0)
	cluster.WaitReady()
	assert.Contains(t, shell.run(0, args...), "attempt 2/10 succeeded")
}

func TestWorkForeverTakesNewJobsAndStopsCleanly(t *testing.T) {
	t.Parallel()
	shell, site := newToolShell(t), newScriptedSite(t, replyWith(500), replyWith(200))
	worker := shell.start("work", "--forever", "--json").prints(`"working"`)
	shell.run(1, "repeat", site.secretURL(), "--id", "a", "--max-attempts", "1")
	shell.run(0, "jobs", "retry", "a")
	worker.prints(`"event":"job_succeeded","id":"a"`).signal(syscall.SIGTERM).exits(0)
}

func TestAClosedTerminalLetsARequestFinish(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("the tool would inherit that the signal is ignored")
	}
	t.Parallel()
	gate := make(chan struct{})
	shell, site := newToolShell(t), newScriptedSite(t, replyAfter(gate, 200))
	args := []string{"repeat", site.URL, "--id", "a", "--max-attempts", "1"}
	p := shell.start(args...)
	site.await(t, 1)
	p.signal(syscall.SIGHUP).prints("stopping")
	close(gate)
	assert.Contains(t, p.exits(0), "attempt 1/1 succeeded")
}
