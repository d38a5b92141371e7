//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/retrypolicy"
)

const (
	jobsPage = "#view=jobs"
	firstJob = ".list tbody tr"
)

// mails is a store of jobs in PostgreSQL, seen from a process whose key has expired.
type mails struct {
	t      *testing.T
	schema string
	queue  *durable.Queue
	kind   *durable.Kind[string, string]
	failed int
}

func newMails(t *testing.T) *mails {
	m := &mails{t: t, schema: newSchema()}
	m.queue, m.kind = mailQueue(t, postgresURL(t), m.schema, retrypolicy.Permanent(errUnauthorized))
	return m
}

// fail makes n more failed jobs, which are numbered from mail-1.
func (m *mails) fail(n int) {
	for range n {
		m.failed++
		_, err := m.kind.Do(m.t.Context(), fmt.Sprint("mail-", m.failed), "hello")
		require.ErrorContains(m.t, err, errUnauthorized.Error())
	}
}

func (m *mails) service() *service { return startService(m.t, m.schema, m.schema, m.schema) }

func TestFailedJobsArePagedFoundAndRetriedAtOnce(t *testing.T) {
	t.Parallel()
	m := newMails(t)
	m.fail(179)
	s := m.service()
	p := s.dashboard("", jobsPage)
	p.sees(".kinds td[data-label=Failed]", "179")
	for _, newest := range []string{"mail-179", "mail-129", "mail-79"} {
		p.sees(firstJob, newest, "401 Unauthorized")
		p.click("#older")
	}
	p.sees(".list tbody tr:last-child", "mail-1 ")
	p.seesNo("#older")
	p.fill("#filter", "mail-0", kb.Enter)
	p.sees(".job", "There is no job “mail-0”")
	p.fill("#filter", "mail-100", kb.Enter)
	p.sees(".job", "mail-100", "401 Unauthorized")
	p.fitsAnyWidth()

	p.click(".bulk")
	p.sees("#confirm", "Retry 179 failed jobs of mail?")
	m.fail(1) // which was not counted
	p.click("#confirm-yes")
	p.sees("#notice", "retried 179 jobs")
	p.sees(".kinds td[data-label=Succeeded]", "179")
	assert.Equal(t, durable.Failed, stateOf(t, m.queue, "mail-180"))
	s.run(0, "changes"+s.addresses(), "mail: retry all failed jobs", "179 jobs")
}

func TestFrozenReplicaOfASharedStoreStopsNoRetry(t *testing.T) {
	t.Parallel()
	m := newMails(t)
	m.fail(3)
	s := m.service()
	p := s.dashboard("", jobsPage)
	p.sees(".kinds td[data-label=Failed]", "3")
	for i, r := range s.replicas { // whichever of them the dashboard prefers
		p.fill("#filter", fmt.Sprint("mail-", i+1), kb.Enter)
		p.sees(".job", fmt.Sprint("mail-", i+1))
		p.click("#retry-job")
		r.freeze()
		p.confirm()
		p.sees("#notice .done", fmt.Sprint("mail-", i+1), "it is now")
		if i == 0 {
			p.sees("#processes", "2 of 3 answer")
			p.refreshes()
			assert.NotContains(t, p.text("main"), "Not counted")
			p.seesNo("main .problem")
		}
		r.thaw()
	}
	p.sees(".kinds td[data-label=Succeeded]", "3")
}

func TestKindPausedInSomeStoresCanBePausedOrResumedInAll(t *testing.T) {
	t.Parallel()
	stores := []*mails{newMails(t), newMails(t), newMails(t)}
	for _, m := range stores[:2] {
		require.NoError(t, m.queue.Pause(t.Context(), "mail"))
	}
	p := startService(t, stores[0].schema, stores[1].schema, stores[2].schema).dashboard("", jobsPage)
	p.sees(".kinds", "paused in 2 of 3 stores", "Pause Resume")
	p.fitsAnyWidth()
	p.click(".kinds [data-key=pause]")
	p.confirm()
	p.seesNo(".kinds [data-key=pause]")
	stats, err := stores[2].queue.Stats(t.Context())
	require.NoError(t, err)
	assert.True(t, stats[0].Paused)
}

func TestNothingOfFrozenReplicasPassesForCurrent(t *testing.T) {
	t.Parallel()
	m := newMails(t)
	m.fail(1)
	s := m.service()
	p := s.dashboard("", jobsPage+"&job=mail-1")
	p.sees(".job", "401 Unauthorized")
	for _, r := range s.replicas {
		r.freeze()
	}
	p.sees(".job", "cannot be read")
	p.sees("#processes", "0 of 3 answer")
	p.do(chromedp.EmulateViewport(360, 640))
	assert.Less(t, evaluate[int](p, "document.querySelector('header').offsetHeight"), 60, "the header is one row on a phone")
	p.sees("main", "Jobs cannot be read", s.replicas[0].String()+": ", "What you see is from")
	assert.NotContains(t, p.text(".list"), " 0\u00a0s ago")
	p.fitsAnyWidth()

	for _, r := range s.replicas[1:] {
		kill(r.process)
	}
	for fragment, says := range map[string]string{usersPage: "Nothing can be said of “users.get” just now", jobsPage: "Jobs cannot be read", "#": "No process answers"} {
		evaluate[string](p, fmt.Sprintf("location.hash = %q", fragment))
		p.sees("main", says)
		p.refreshes()
		p.sees("#connection", "Live")
		assert.NotRegexp(t, "has not given its queue|There is no command", p.text("main"))
	}
}

func TestSickReplicaComesFirstAndLeadsToWhatFails(t *testing.T) {
	t.Parallel()
	s := startService(t)
	sick := s.replicas[1]
	sick.fail("payments.refund")
	p := s.dashboard("", "#view=processes")
	p.sees(".processes tbody tr", sick.String(), "In trouble:", "payments.refund")
	p.fitsAnyWidth()
	p.click(".processes tbody a")
	p.sees(".processes tbody tr", sick.String(), "differs")
	p.click(".heading .line a")
	p.sees(".heading", "a group of 2 commands", "open")
	p.sees(".members tbody tr", "failing on 1 of 3")
	p.sees(".members", "connection refused")
	p.fitsAnyWidth()

	sick.fail("llm")
	p.press(kb.Escape)
	p.sees(row("llm"), "1 of 2 endpoints unhealthy")
	output := s.run(0, "status"+s.addresses(), "1 of 2 endpoints unhealthy", "3 of 3 processes", "failing on 1 of 3 ("+sick.String()+")")
	assert.Contains(t, strings.Split(output, "\n")[2], "payments.")
}

func TestBadAnswerOfOneProcessLeavesTheRestOnThePage(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.replicas[0].fail("users.get")
	flood, absurd := start(t, admin.Options{}), start(t, admin.Options{})
	flood.spoil("/api/", answers(http.StatusOK, `{"commands":[`+strings.Repeat("{},", 2<<20)+"{}]}"))
	absurd.add(spec{Name: "users.get"})
	absurd.spoil("/status", edits(func(s *adminapi.Status) { s.Commands[0].Rate, s.Summary.Rate = 1e308, 1e308 }))
	bad := " --addr " + flood.address() + " --addr " + absurd.address()

	p := s.dashboard(bad, "")
	p.sees(row("users.get"), "failing on 1 of 3")
	p.click("#processes")
	p.sees(".processes", "larger than that of any program", "a number that no program would send")
	s.run(0, "status"+s.addresses()+bad, "3 of 5 processes", "failing on 1 of 3")
}

func TestToolWorksOnJobsThroughTheReplicasThatAnswer(t *testing.T) {
	t.Parallel()
	m := newMails(t)
	m.fail(60)
	s := m.service()
	newest := s.run(0, "jobs list --state failed --limit 5"+s.addresses(), "mail-60", "--after")
	assert.NotContains(t, newest, "mail-55")
	s.replicas[0].freeze()
	s.run(0, "jobs show mail-7"+s.addresses(), "401 Unauthorized")
	assert.NotContains(t, s.run(0, "jobs retry mail-7"+s.addresses()), "resilient work")
	s.run(0, "jobs retry --kind mail --state failed --yes"+s.addresses(1, 2), "59")
	s.replicas[0].thaw()
	s.dashboard("", jobsPage).sees(".kinds td[data-label=Succeeded]", "60")
}
