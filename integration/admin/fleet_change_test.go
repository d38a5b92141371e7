package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	setLimit = `{"name": "users", "values": {"timeout.limit": "3s"}}`
)

func TestChangeSaysWhatBecameOfItInEachProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 5)
		f := newFleet(t, rs, admin.Fleet{})
		rs[1].down.Store(true)
		rs[2].hang(http.MethodGet)
		rs[3].hang(http.MethodPost)
		rs[4].use(newFixture(t).handler)
		time.AfterFunc(time.Millisecond, func() { assert.Equal(t, "3s", rs[0].value("users", "timeout.limit"), "it waits for no other") })
		made := f.change("set", setLimit)
		assert.Equal(t, "arrived missed missed uncertain absent", fates(made.Change))
		assert.Equal(t, []bool{false, true, true}, []bool{made.Change.Complete, made.Change.CanUndo, made.Change.CanRepeat})

		for _, r := range rs {
			r.down.Store(false)
			r.use(r.handler)
		}
		pass(time.Minute)
		assert.Equal(t, "arrived missed missed missed absent", fates(f.listed(made)))
		again := f.change("repeat", idOf(made)).Change
		assert.Equal(t, []string{"In force in all 5 processes: timeout.limit 5s → 3s"}, report(again))
		assert.Len(t, get[adminapi.Changes](f, "changes").Changes, 1)
	})
}

func TestFleetHasTheSameRulesOfAccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		for _, path := range []string{"set", "unset", "undo", "repeat", "jobs/retry-all", "jobs/cancel-all", "reset", "jobs/retry", "jobs/cancel", "jobs/pause", "jobs/resume"} {
			for _, target := range []*fixture{f, rs[0].fixture} {
				assert.Equal(t, 401, target.do(http.MethodPost, "api/v1/"+path, setLimit, "Authorization", "").Code)
				assert.Equal(t, 403, target.do(http.MethodPost, "api/v1/"+path, setLimit, "Sec-Fetch-Site", "cross-site").Code)
			}
		}
		assert.Contains(t, f.refusal("set", `{"name": "users", "values": {"timeout.limit": "soon"}}`, 422), "soon")
		assert.Contains(t, newFleet(t, rs, admin.Fleet{Token: "wrong"}).refusal("set", setLimit, 424), "refuses the dashboard")
		assert.NotContains(t, valuesIn(rs, "users", "timeout.limit"), "3s")
		assert.Contains(t, f.do(http.MethodGet, "", "").Body.String(), "<html")
	})
}

func TestUndoGivesEachProcessItsOwnValueAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 4)
		for i, value := range []string{"900ms", "200ms", "900ms", "900ms"} {
			rs[i].set("users", "timeout.limit", value)
		}
		change := `{"name": "users", "values": {"timeout.limit": "3s"}, "seen": {"timeout.limit": "900ms"}}`
		made := newFleet(t, rs, admin.Fleet{}).change("set", change)
		assert.Equal(t, "arrived arrived arrived arrived", fates(made.Change), "also the one that differed")

		pass(time.Hour)
		f := newFleet(t, rs, admin.Fleet{}) // another dashboard, or the tool
		assert.Contains(t, f.refusal("set", change, http.StatusConflict), "is now 3s")
		rs[3].set("users", "timeout.limit", "7s")
		assert.Equal(t, []string{
			"Undone in 127.0.0.1:1, 127.0.0.1:3: timeout.limit 3s → 900ms",
			"Undone in 127.0.0.1:2: timeout.limit 3s → 200ms",
			"No longer in force in 127.0.0.1:4: a later change has taken its place; timeout.limit 900ms → 3s",
		}, report(f.change("undo", idOf(made)).Change))
		assert.Equal(t, []string{"900ms", "200ms", "900ms", "7s"}, valuesIn(rs, "users", "timeout.limit"))
		assert.Contains(t, f.refusal("repeat", idOf(made), http.StatusConflict), "has been undone")
		f.refusal("undo", `{"id": "other"}`, http.StatusNotFound)
	})
}

func TestSlowProcessIsUndoneTooOrNamed(t *testing.T) {
	for _, delay := range []time.Duration{700 * time.Millisecond, 1500 * time.Millisecond, 1900 * time.Millisecond, 4 * time.Second} {
		for _, pause := range []time.Duration{0, time.Second, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				rs := newReplicas(t, 3)
				f := newFleet(t, rs, admin.Fleet{})
				rs[2].delay.Store(int64(delay))
				made := f.change("set", setLimit)
				pass(pause)
				undone := f.change("undo", idOf(made)).Change
				if undone.Complete {
					assert.Equal(t, "5s", rs[2].value("users", "timeout.limit"), "%v %v", delay, pause)
				} else {
					assert.Contains(t, strings.Join(report(undone), "\n"), "ot undone in "+rs[2].name)
				}
				pass(time.Minute)
				assert.Equal(t, []string{"5s", "5s", "5s"}, valuesIn(rs, "users", "timeout.limit"), "%v %v", delay, pause)
			})
		}
	}
}

func TestUndoThatMissedAProcessIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		made := f.change("set", setLimit)
		rs[1].down.Store(true)
		c := f.change("undo", idOf(made)).Change
		assert.Equal(t, []any{"undone uncertain", false, true}, []any{fates(c), c.Complete, c.CanUndo})
		rs[1].down.Store(false)
		assert.Contains(t, report(f.listed(made)), "Not undone in 127.0.0.1:2: timeout.limit 5s → 3s")
		c = f.change("undo", idOf(made)).Change
		assert.Equal(t, []any{"undone undone", true, false}, []any{fates(c), c.Complete, c.CanUndo})
	})
}

func TestChangeThatARestartLostIsRepeatedButNotOverALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		f := newFleet(t, rs, admin.Fleet{})
		made := f.change("set", setLimit)
		pass(time.Minute)
		rs[1].start(t, admin.Options{})
		rs[2].start(t, admin.Options{})
		for _, viewer := range []*fixture{f, newFleet(t, rs, admin.Fleet{})} {
			assert.Equal(t, "arrived lost lost", fates(viewer.listed(made)))
		}
		rs[2].change("set", `{"name": "users", "values": {"timeout.limit": "7s"}}`)
		assert.Equal(t, "arrived arrived missed", fates(f.change("repeat", idOf(made)).Change))
		assert.Equal(t, []string{"3s", "3s", "7s"}, valuesIn(rs, "users", "timeout.limit"))
	})
}

func TestOverrideThatTheCallerHasNotSeenIsNotRemoved(t *testing.T) {
	for _, stored := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			rs, settings := newReplicas(t, 2), admin.Fleet{}
			if stored {
				settings = admin.Fleet{Editor: &document{watchers: rs}, Store: "redis"}
			}
			f := newFleet(t, rs, settings)
			rs[0].set("charge", "timeout.limit", "300ms")
			rs[1].set("refund", "timeout.limit", "9s")
			const change = `{"name": "payments", "everywhere": true, "values": {"timeout.limit": "6s"},
				"seen_overrides": [{"scope": {"name": "charge"}, "key": "timeout.limit", "value": "300ms"}]}`
			for _, target := range []*fixture{f, rs[1].fixture} {
				assert.Contains(t, target.refusal("set", change, http.StatusConflict), `has been set to 9s for "refund"`)
			}
			assert.Equal(t, []string{"5s", "9s"}, valuesIn(rs, "refund", "timeout.limit"))
		})
	}
}

func TestDashboardBehindADashboardPassesChangesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		rs[2].use(newFleet(t, rs[:2], admin.Fleet{}).handler)
		f := newFleet(t, rs[2:], admin.Fleet{})
		call(rs[1].users, 10, errDown)
		assert.Len(t, f.status("").Fleet.Processes, 2)
		assert.Equal(t, rs[1].name, f.detail("users").Processes[0].Process)
		rs[1].down.Store(true)
		made := f.change("set", setLimit)
		assert.Equal(t, "arrived missed", fates(made.Change))
		rs[1].down.Store(false)
		assert.Equal(t, "arrived arrived", fates(f.change("repeat", idOf(made)).Change))
		assert.Equal(t, "undone undone", fates(f.change("undo", idOf(made)).Change))
	})
}
