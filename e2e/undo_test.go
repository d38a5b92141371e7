//go:build unix

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
)

const (
	usersPage    = "#name=users.get"
	latestChange = ".changes li"
)

// setLimit types a time limit on the page of a command or group.
func (p *tab) setLimit(value string) {
	p.t.Helper()
	p.fill("#filter", limit)
	p.fill(control(limit), value, kb.Enter)
}

func TestUndoReachesASlowReplica(t *testing.T) {
	t.Parallel()
	s := startService(t)
	slow := s.replicas[2]
	p := s.dashboard("", usersPage)
	p.sees("#processes", "3 processes")
	slow.slowDown(1500 * time.Millisecond)
	p.setLimit("1ms")
	p.sees("#notice", "200ms → 1ms")
	p.click("#undo")
	p.sees("#notice .done", "Undone")
	slow.slowDown(0)
	s.has("users.get", limit, "200ms", "200ms", "200ms")
}

func TestToolUndoesOnASlowReplicaOrNamesIt(t *testing.T) {
	t.Parallel()
	s := startService(t)
	slow := s.replicas[2]
	slow.slowDown(1500 * time.Millisecond)
	id := s.changeID(s.run(1, "set users.get timeout.limit=1ms"+s.addresses(), "Uncertain in "+slow.String()))
	s.has("users.get", limit, "1ms", "1ms", "1ms")
	s.run(0, "undo "+id+s.addresses(), "Undone in all 3 processes: timeout.limit 1ms → 200ms")
	s.has("users.get", limit, "200ms", "200ms", "200ms")
}

func TestUndoThatMissesAFrozenReplicaNamesItAndIsRepeated(t *testing.T) {
	t.Parallel()
	s := startService(t)
	frozen := s.replicas[2]
	id := s.changeID(s.run(0, "set users.get timeout.limit=1ms"+s.addresses(), "In force in all 3 processes"))
	p := s.dashboard("", "#view=changes")
	p.sees(latestChange, id, "through the tool", "In force in all 3 processes")

	frozen.freeze()
	p.click(latestChange + " .undo")
	p.sees("#notice .partial", "Undone in "+names(s.replicas[:2]...), "Perhaps not undone in "+frozen.String())
	p.do(chromedp.Reload())
	p.sees(latestChange, "not undone in "+frozen.String(), "Undo again")
	p.fitsAnyWidth()
	s.run(1, "undo "+id+s.addresses(), frozen.String(), "again")

	frozen.thaw()
	s.run(0, "undo "+id+s.addresses(), "Undone in all 3 processes")
	s.has("users.get", limit, "200ms", "200ms", "200ms")
	p.sees(latestChange, "Undone in all 3 processes")
	p.seesNo(latestChange + " button")
}

func TestUndoAfterAReloadSaysWhatEachReplicaWentBackTo(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.run(0, "set users.get timeout.limit=900ms"+s.addresses(0, 2))
	p := s.dashboard("", usersPage)
	p.setLimit("3s")
	p.sees("#notice", "900ms → 3s", "200ms → 3s")
	p.do(chromedp.Reload())
	p.click(latestChange + " .undo")
	p.sees("#notice", "Undone in "+names(s.replicas[0], s.replicas[2])+": timeout.limit 3s → 900ms", "Undone in "+s.replicas[1].String()+": timeout.limit 3s → 200ms")
	s.has("users.get", limit, "900ms", "200ms", "900ms")
	p.fitsAnyWidth()
	s.run(0, "changes"+s.addresses(), "through the page", "undone", "3s → 900ms", "The list goes back to",
		"In force in "+names(s.replicas[0], s.replicas[2])+": timeout.limit 200ms → 900ms")
}

// retrying counts the commands that retry in each replica.
func (s *service) retrying() (counts []int) {
	for i, r := range s.replicas {
		counts = append(counts, 0)
		for _, value := range r.values(retry) {
			counts[i] += strings.Count(value, "true")
		}
	}
	return counts
}

// storedAndNot runs a test with changes that are overrides, and with the flags that store them.
func storedAndNot(t *testing.T, test func(t *testing.T, s *service, flags string)) {
	for name, stored := range map[string]bool{"overrides": false, "stored": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, flags := startService(t), ""
			if stored {
				flags = s.store()
			}
			test(t, s, flags)
		})
	}
}

func TestStoppedRetriesComeBackAsTheyWere(t *testing.T) {
	t.Parallel()
	storedAndNot(t, func(t *testing.T, s *service, flags string) {
		s.run(0, "enable users.get retry"+s.addresses(1))
		before := []int{5, 6, 5}
		p := s.dashboard(flags, "#name=*")
		for _, back := range []string{"#allow-retries", setting(retry) + " .origin button", "#unset-all"} {
			p.sees("#stop-retries[aria-busy=false]", "Stop all retries")
			p.click("#stop-retries")
			p.confirm("every command")
			p.sees("#notice .done", "In force")
			assert.Equal(t, []int{0, 0, 0}, s.retrying())

			p.do(chromedp.Reload())
			p.sees("#allow-retries")
			p.seesNo("#stop-retries")
			p.click(back)
			p.sees("#notice .done", "Undone")
			assert.Equal(t, before, s.retrying(), "after %s", back)
		}

		id := s.changeID(s.run(0, "disable * retry --everywhere"+s.addresses()+flags))
		assert.Equal(t, []int{0, 0, 0}, s.retrying())
		p.sees("#allow-retries")
		p.seesNo("#stop-retries")
		p.fitsAnyWidth()
		s.run(0, "undo "+id+s.addresses()+flags)
		assert.Equal(t, before, s.retrying())
	})
}

func TestOverrideSetWhileAQuestionIsOpenStays(t *testing.T) {
	t.Parallel()
	storedAndNot(t, func(_ *testing.T, s *service, flags string) {
		s.run(0, "set payments timeout.limit=6s"+s.addresses()+flags)
		s.run(0, "set payments.charge timeout.limit=300ms"+s.addresses())
		p := s.dashboard(flags, "#name=payments")
		p.sees(setting(limit)+" .reach button", "Use 6s for all")
		p.click(setting(limit) + " .reach button")
		p.sees("#confirm", "payments.charge (300ms)")

		s.run(0, "set payments.refund timeout.limit=9s"+s.addresses(1))
		p.refreshes()
		p.click("#confirm-yes")
		p.sees(setting(limit)+" .problem", "nothing was changed", "9s", "payments.refund")
		s.has("payments.refund", limit, "6s", "9s", "6s")
		s.has("payments.charge", limit, "300ms", "300ms", "300ms")
	})
}

func TestStoredValueThatNoReplicaTakesLeavesTheirOverrides(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.run(0, "set users.get timeout.limit=900ms"+s.addresses())
	p := s.dashboard(" --redis "+s.redis.URL, usersPage) // without the prefix
	p.setLimit("1.5s")
	p.sees("#notice .partial", "Missed in all 3 processes", "kept its overrides")
	s.has("users.get", limit, "900ms", "900ms", "900ms")

	const stored = ".held tr:has(.tag.info)"
	p.sees(stored, "timeout.limit 1.5s", "stored in redis", "not in force")
	p.fitsAnyWidth()
	p.click("#notice [aria-label=Dismiss]")
	p.click(stored + " button")
	p.confirm("Remove this stored value?")
	p.seesNo(stored)
	s.has("users.get", limit, "900ms", "900ms", "900ms")
	assert.NotContains(t, s.run(0, "get --redis "+s.redis.URL), "1.5s")
}

func TestStoredChangeWaitsForAFrozenReplicaAndOutlivesRestarts(t *testing.T) {
	t.Parallel()
	s := startService(t)
	frozen := s.replicas[2]
	s.run(0, "set users.get timeout.limit=900ms"+s.addresses())
	p := s.dashboard(s.store(), usersPage)
	p.sees("#processes", "3 processes")
	frozen.freeze()
	p.sees("#processes", "2 of 3 answer")
	p.setLimit("1.5s")
	p.sees("#notice .partial", "Stored in redis", "900ms → 1.5s", "Uncertain in "+frozen.String())

	frozen.thaw()
	p.sees("#processes", "3 processes")
	s.has("users.get", limit, "1.5s", "1.5s", "900ms")
	p.click("#repeat")
	p.sees("#notice .done", "In force in all 3 processes")
	s.has("users.get", limit, "1.5s", "1.5s", "1.5s")
	p.sees(latestChange, "last asked at")

	s.replicas[0].restart()
	s.has("users.get", limit, "1.5s", "1.5s", "1.5s")
	p.click("#undo")
	p.sees("#notice .done", "Taken back in redis", "1.5s → 200ms", "1.5s → 900ms")
	s.has("users.get", limit, "200ms", "900ms", "900ms")
}

func TestUndoOfAStoredChangeGivesASlowReplicaItsOverrideBack(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.run(0, "set users.get timeout.limit=900ms"+s.addresses())
	s.replicas[2].slowDown(1500 * time.Millisecond)
	id := s.changeID(s.run(0, "set users.get timeout.limit=1ms"+s.addresses()+s.store(), "In force in all 3 processes"))
	s.run(0, "undo "+id+s.addresses()+s.store(), "Undone in all 3 processes: timeout.limit 1ms → 900ms")
	s.has("users.get", limit, "900ms", "900ms", "900ms")
}

func TestRestartIsToldOnAScrolledPageWithWhatItReallyLost(t *testing.T) {
	t.Parallel()
	s := startService(t)
	restarted := s.replicas[0]
	s.run(0, "set users.get timeout.limit=900ms"+s.addresses())
	p := s.dashboard("", "#name=payments.charge")
	p.do(chromedp.EmulateViewport(360, 640))
	p.click("#force")
	p.confirm()
	p.sees("#notice .done", "force_open")
	s.run(0, "unset users.get"+s.addresses())
	p.refreshes()
	evaluate[chromedp.Void](p, "scrollTo(0, document.body.scrollHeight)")

	restarted.restart()
	p.sees("#restart", restarted.String(), "group payments is no longer forced open")
	assert.NotContains(t, p.text("#restart"), "900ms")
	p.until("scrollY > 500 && document.querySelector('#restart').getBoundingClientRect().top >= 0")
	p.sees(".processes tr:has(.tag.warn)", restarted.String(), "differs", "circuit.mode auto")

	restarted.restart() // a second restart must not hide what the first has lost
	s.replicas[1].restart()
	p.sees("#restart", restarted.String(), s.replicas[1].String(), "group payments is no longer forced open")
	p.sees(".processes tbody tr", s.replicas[2].String(), "forced open")
	p.sees(".processes tbody tr:nth-child(2)", "differs", "circuit.mode auto") // though these are now the most
	p.sees(".processes tbody tr:nth-child(3)", "differs", "circuit.mode auto")
	p.fitsAnyWidth()
	p.click("#restart a")
	p.sees(".single li:has(.repeat)", "force_open", "Lost in "+names(s.replicas[:2]...))
	p.click(".changes .repeat")
	p.confirm("Force the circuit open?")
	s.has("payments.charge", mode, "force_open", "force_open", "force_open")
	p.seesNo("#restart div")
}

func TestToolFailsWhenItHasDoneNothing(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.run(1, "set llm endpoints.drained=eu-west"+s.addresses(), `"eu-west"`)
	s.run(1, "set llm endpoints.drained=eu-west"+s.addresses()+s.store(), `no endpoint "eu-west": it has eu, us`)
	s.run(1, "set users.get timeout.limit=1s --redis "+s.redis.URL, "check --redis-prefix")
	s.run(1, "set users.get timeout.limit=1s --wait 100ms --redis "+s.redis.URL+s.addresses(), "Missed in all 3 processes")
	s.run(1, "set users.get timeout.limit=1s --redis "+s.redis.URL, "check --redis-prefix") // the miss has not made it a watched document
	s.has("users.get", limit, "200ms", "200ms", "200ms")

	s.run(0, "set * timeout.limit=4s"+s.addresses(1))
	s.run(1, "set users.get timeout.limit=1s"+s.addresses()+s.store(),
		"In force in "+names(s.replicas[0], s.replicas[2]), "Covered in "+s.replicas[1].String()+": timeout.limit is still 4s")
	s.run(0, "set users.get timeout.limit=2s"+s.store(), "not known where this is in force")
	s.run(1, "unset payments"+s.addresses(), "nothing was set")
	s.run(1, "undo nosuchid"+s.addresses(), "unknown change")
}

func TestUndoSaysThatItHasNotAskedEveryReplicaOfTheChange(t *testing.T) {
	t.Parallel()
	s := startService(t)
	id := s.changeID(s.run(0, "set users.get timeout.limit=1ms"+s.addresses()))
	s.run(1, "undo "+id+s.addresses(0, 1), "Undone in "+names(s.replicas[:2]...), "Not asked: 1 of the 3 processes")
	s.run(0, "undo "+id+s.addresses(), "Undone in all 3 processes")
	s.has("users.get", limit, "200ms", "200ms", "200ms")
}

func TestRetriesThatAreStoppedInSomeReplicasCanBeAllowedAgain(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.run(0, "disable * retry --everywhere"+s.addresses())
	s.replicas[0].restart()
	p := s.dashboard("", "#name=*")
	p.sees(".heading", "Allow retries again Stop all retries")
	p.fitsAnyWidth()
	p.click("#allow-retries")
	p.sees("#notice .done", "Undone in "+names(s.replicas[1:]...))
	assert.Equal(t, []int{5, 5, 5}, s.retrying())
	p.seesNo("#allow-retries")
}
