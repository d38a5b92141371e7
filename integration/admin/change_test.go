package admin_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func TestChangeIsRecordedWithItsOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWith(t, command.NewRegistry(), admin.Options{Authorize: func(*http.Request) (string, error) { return "operator", nil }})
		began := time.Now()
		f.add(spec{Name: "users"})
		pass(time.Minute)
		const change = `{"id": "mine", "via": "a script", "by": "root", "name": "users", "values": {"Timeout.Limit": "3000ms"}, "seen": {"timeout.limit": "5s"}}`
		f.change("set", change)
		f.change("set", change) // as after an answer that was lost
		list := get[adminapi.Changes](f, "changes")
		require.Len(t, list.Changes, 1)
		c := list.Changes[0]
		assert.True(t, list.Since.Equal(began) && c.Time.Equal(time.Now()))
		assert.Equal(t, []string{"mine", "operator, for root", "a script", "users: set timeout.limit to 3s"}, []string{c.ID, c.By, c.Via, c.Title})
		assert.Equal(t, []adminapi.Effect{{Key: "timeout.limit", From: "5s", To: "3s"}}, c.Processes[0].Effects)
	})
}

func TestChangeThatArrivesAfterItsUndoIsRefused(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "users"})
	f.refusal("undo", `{"id": "late"}`, http.StatusNotFound)
	assert.Contains(t, f.refusal("set", `{"id": "late", "name": "users", "values": {"timeout.limit": "3s"}}`, http.StatusConflict), "undone before it arrived")
}

func TestUndoLeavesWhatCameLater(t *testing.T) {
	f := newFixture(t)
	retrying := func(s *config.Settings) { s.Retry.Enabled = true }
	a, b, c := f.add(spec{Name: "a", Settings: retrying}), f.add(spec{Name: "b"}), f.add(spec{Name: "c"})
	f.change("set", `{"name": "b", "values": {"retry.enabled": "true"}}`)
	f.change("set", `{"name": "c", "values": {"retry.enabled": "true"}}`)
	stop := f.change("set", `{"name": "*", "everywhere": true, "values": {"retry.enabled": "false"}}`)
	assert.Contains(t, report(stop.Change)[0], "retry.enabled is false, now also for the 3 commands that differed")
	f.change("set", `{"name": "c", "values": {"retry.enabled": "false"}}`)

	assert.Equal(t, []string{"Undone: retry.enabled is false, with another value in 2 commands"}, report(f.change("undo", idOf(stop)).Change))
	assert.Equal(t, []bool{true, true, false}, []bool{a.Settings().Retry.Enabled, b.Settings().Retry.Enabled, c.Settings().Retry.Enabled})
	assert.True(t, f.change("undo", idOf(stop)).Change.Complete, "an undo can be repeated")
}

func TestOnlyTheChangeInForceCanBeUndone(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "users"})
	first := f.change("set", setLimit)
	second := f.change("unset", `{"name": "users"}`)
	third := f.change("set", setLimit)
	assert.Equal(t, "unchanged", fates(f.change("set", setLimit).Change))
	assert.Contains(t, f.refusal("undo", idOf(first), http.StatusConflict), "not in force")
	for i, c := range []adminapi.Changed{third, second, first} {
		assert.Equal(t, []string{"5s", "3s", "5s"}[i], f.change("undo", idOf(c)).Find("timeout.limit").Value)
	}
	assert.Contains(t, f.refusal("undo", idOf(f.change("reset", `{"name": "users"}`)), http.StatusConflict), "cannot be undone")
}

func TestUndoingAnySeriesOfChangesInReverseRestoresEachState(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 40 {
		f := newFixture(t)
		for _, name := range []string{"db", "db.read", "db.write"} {
			f.add(spec{Name: name, Group: "db"})
		}
		var (
			made   []adminapi.Changed
			states [][]config.Assignment
		)
		for range 12 {
			action, key := pick("set", "set", "unset"), pick("bulkhead.limit", "retry.max_attempts")
			edit := map[string]string{"set": fmt.Sprintf(`"values": {%q: %q}`, key, pick("4", "5", "6")), "unset": fmt.Sprintf(`"keys": [%q]`, key)}[action]
			states = append(states, f.reg.Overrides())
			made = append(made, f.change(action, fmt.Sprintf(`{"name": %s, "everywhere": %s, %s}`,
				pick(`"*"`, `"db"`, `"db", "is_group": true`, `"db.read"`, `"db.write"`), pick("false", "false", "true"), edit)))
		}
		values := func(all []config.Assignment) (texts []string) {
			for _, o := range all {
				texts = append(texts, fmt.Sprint(o.Scope, o.Key, o.Value))
			}
			return texts
		}
		for i, c := range slices.Backward(made) {
			if c.Change.CanUndo {
				f.change("undo", idOf(c))
			}
			require.ElementsMatch(t, values(states[i]), values(f.reg.Overrides()))
		}
	}
}

func TestListIsBoundedButKeepsWhatIsInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.add(spec{Name: "users"})
		f.add(spec{Name: "busy"})
		lasting := f.change("set", setLimit)
		for i := range 150 {
			pass(time.Second)
			f.change("set", fmt.Sprintf(`{"name": "busy", "values": {"timeout.limit": "%ds"}}`, i+1))
		}
		list := get[adminapi.Changes](f, "changes")
		assert.Len(t, list.Changes, adminapi.KeptChanges+1)
		assert.Equal(t, 50*time.Second, list.Since.Sub(lasting.Change.Time))
		assert.True(t, get[adminapi.Changes](f, "changes?limit=3").More)
		assert.Equal(t, "5s", f.change("undo", idOf(lasting)).Find("timeout.limit").Value)
	})
}
