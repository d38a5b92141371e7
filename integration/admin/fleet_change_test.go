package admin_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	setLimit  = `{"name": "users", "values": {"timeout.limit": "3s"}}`
	forceOpen = `{"name": "payments", "is_group": true, "values": {"circuit.mode": "force_open"}, "seen": {"circuit.mode": "auto"}}`
)

func TestFleetChangeSaysWhomItReached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 5)
		f := newFleet(t, rs, admin.Fleet{})
		rs[1].down.Store(true)
		rs[2].hang(http.MethodGet)
		rs[3].hang(http.MethodPost)
		rs[4].use(newFixture(t).handler)
		time.AfterFunc(time.Millisecond, func() { assert.Equal(t, "3s", rs[0].value("users", "timeout.limit"), "it waits for no other") })
		reach := f.change("set", setLimit).Reach
		assert.Equal(t, []string{rs[0].name}, reach.Reached)
		assert.Equal(t, []string{rs[4].name}, reach.Absent)
		require.Len(t, reach.Missed, 3)
		for i, miss := range reach.Missed {
			assert.Equal(t, rs[i+1].name, miss.Process)
			assert.Equal(t, i == 2, miss.Uncertain, miss.Process)
		}
	})
}

func TestFleetHasTheSameRulesOfAccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		for _, path := range []string{"set", "unset", "undo", "reset", "jobs/retry", "jobs/cancel", "jobs/pause", "jobs/resume"} {
			for _, target := range []*fixture{f, rs[0].fixture} {
				assert.Equal(t, 401, target.do(http.MethodPost, "api/v1/"+path, setLimit, "Authorization", "").Code)
				assert.Equal(t, 403, target.do(http.MethodPost, "api/v1/"+path, setLimit, "Sec-Fetch-Site", "cross-site").Code)
			}
		}
		assert.Contains(t, f.refusal("set", `{"name": "users", "values": {"timeout.limit": "soon"}}`, 422), "soon")
		assert.Contains(t, newFleet(t, rs, admin.Fleet{Token: "wrong"}).refusal("set", setLimit, 424), "refuse the dashboard")
		assert.NotContains(t, valuesIn(rs, "users", "timeout.limit"), "3s")
		assert.Contains(t, f.do(http.MethodGet, "", "").Body.String(), "<html")
	})
}

func TestFleetUndoRestoresEachProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 5)
		rs[3].downgrade()
		rs[4].downgrade()
		f := newFleet(t, rs, admin.Fleet{})
		for _, r := range []*replica{rs[1], rs[3]} {
			require.NoError(t, r.reg.Set("payments", map[string]string{"circuit.mode": "throttle"}))
		}
		after := f.change("set", forceOpen)
		assert.Len(t, after.Reach.Reached, 5, "also those that differed")
		assert.Empty(t, after.Find("circuit.mode").Variants)
		assert.Contains(t, f.refusal("set", forceOpen, http.StatusConflict), "is now force_open")

		require.NoError(t, rs[2].reg.Set("payments", map[string]string{"circuit.mode": "observe"}))
		undone := f.change("undo", receiptOf(after))
		assert.Equal(t, []string{"auto", "throttle", "observe", "throttle", "auto"}, valuesIn(rs, "charge", "circuit.mode"))
		require.Len(t, undone.Reach.Missed, 1)
		assert.Equal(t, rs[2].name, undone.Reach.Missed[0].Process)
		f.refusal("undo", `{"id": "other"}`, http.StatusConflict)

		everywhere := f.change("set", `{"name": "*", "everywhere": true, "values": {"retry.enabled": "true"}}`)
		assert.Len(t, everywhere.Reach.Missed, 2, "the first release cannot do that")
		assert.Len(t, f.change("set", `{"name": "users", "is_group": true, "values": {"circuit.mode": "force_open"}}`).Reach.Reached, 5)
		assert.Len(t, f.change("reset", `{"name": "users", "is_group": true}`).Reach.Reached, 5)
	})
}

// document is a fleet's document, which reaches its watchers a moment after an edit.
type document struct {
	config.Editor // only Get and Update are used
	watchers      []*replica

	mu  sync.Mutex
	doc config.Document
	err error
}

func (d *document) Get(context.Context) (config.Document, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.doc, d.err
}

func (d *document) Update(ctx context.Context, change func(*config.Document) error) error {
	doc, err := d.Get(ctx)
	next := config.Document{Defaults: doc.Defaults, Commands: map[string]config.Values{}}
	maps.Copy(next.Commands, doc.Commands)
	if err := errors.Join(err, change(&next)); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doc = next
	time.AfterFunc(250*time.Millisecond, func() {
		for _, r := range d.watchers {
			d.apply(r)
		}
	})
	return nil
}

func (d *document) apply(r *replica) {
	doc, _ := d.Get(context.Background())
	assert.NoError(r, r.reg.Apply(config.FromRedis, doc))
}

func TestStoredChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		store := &document{watchers: rs[:2]}
		f := newFleet(t, rs, admin.Fleet{Editor: store, Store: "redis"})
		usual := rs[0].value("users", "timeout.limit")
		assert.Equal(t, "redis", get[adminapi.Access](f, "access").Store)
		require.NoError(t, rs[1].reg.Set("users", map[string]string{"timeout.limit": "7s"}))

		after := f.change("set", setLimit)
		assert.Equal(t, []string{"3s", "3s", usual}, valuesIn(rs, "users", "timeout.limit"), "an override does not cover it")
		assert.Equal(t, "redis", after.Reach.Store)
		assert.Len(t, after.Reach.Reached, 2)
		require.Len(t, after.Reach.Missed, 1)
		assert.Contains(t, after.Reach.Missed[0].Error, "does it watch the document in redis?")
		assert.True(t, get[adminapi.Settings](f, "settings?name=users").Find("timeout.limit").Overridden)
		later := newReplicas(t, 1)[0]
		store.apply(later)
		assert.Equal(t, "3s", later.value("users", "timeout.limit"))

		assert.Len(t, f.change("undo", receiptOf(after)).Reach.Reached, 3)
		time.Sleep(time.Second)
		assert.Equal(t, []string{usual, "7s", usual}, valuesIn(rs, "users", "timeout.limit"))
		f.refusal("undo", receiptOf(after), http.StatusConflict)

		f.change("set", `{"name": "charge", "values": {"circuit.mode": "throttle"}}`)
		opened := f.change("set", `{"name": "payments", "values": {"circuit.mode": "force_open"}}`)
		assert.Equal(t, []config.Assignment{
			{Scope: config.Scope{Name: "payments", IsGroup: true}, Key: "circuit.mode", Value: "force_open", Previous: "throttle"},
		}, opened.Overrides)
		f.change("unset", `{"name": "refund"}`)
		assert.Equal(t, "force_open", rs[0].value("refund", "circuit.mode"), "a member's unset leaves the group's")
		assert.Equal(t, "auto", f.change("unset", `{"name": "payments", "keys": ["circuit.mode"]}`).Find("circuit.mode").Value)
		time.Sleep(time.Second)
	})
}

func TestStoredChangeEverywhereBeatsCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		for _, r := range rs {
			r.add(spec{Name: "search", Settings: func(s *config.Settings) { s.Retry.Enabled = true }})
		}
		f := newFleet(t, rs, admin.Fleet{Editor: &document{watchers: rs}, Store: "redis"})
		f.change("set", `{"name": "charge", "values": {"retry.enabled": "true"}}`)
		require.NoError(t, rs[1].reg.Set("users", map[string]string{"retry.enabled": "true"}))

		after := f.change("set", `{"name": "*", "everywhere": true, "values": {"retry.enabled": "false"}}`)
		assert.Len(t, after.Reach.Reached, 2)
		for _, name := range []string{"search", "charge", "users"} {
			assert.Equal(t, []string{"false", "false"}, valuesIn(rs, name, "retry.enabled"), name)
		}
		f.change("undo", receiptOf(after))
		time.Sleep(time.Second)
		assert.Equal(t, []string{"true", "true"}, valuesIn(rs, "search", "retry.enabled"))
		assert.Equal(t, []string{"true", "true"}, valuesIn(rs, "charge", "retry.enabled"))
		assert.Equal(t, []string{"false", "true"}, valuesIn(rs, "users", "retry.enabled"))
	})
}

func TestTemporaryChangeWhileTheStoreIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{Editor: &document{err: errDown}, Store: "etcd"})
		assert.Contains(t, f.refusal("set", setLimit, http.StatusBadGateway), "etcd: connection refused")
		after := f.change("set", `{"name": "users", "temporary": true, "values": {"timeout.limit": "3s"}}`)
		assert.Empty(t, after.Reach.Store)
		assert.Equal(t, []string{"3s", "3s"}, valuesIn(rs, "users", "timeout.limit"))
	})
}
