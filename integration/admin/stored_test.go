package admin_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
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

// document is a fleet's document, which reaches its watchers a moment after an edit.
type document struct {
	config.Editor // Set and Unset are not used
	watchers      []*replica

	mu           sync.Mutex
	doc          config.Document
	list         []byte
	err, listErr error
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
	if err == nil {
		err = change(&next)
	}
	if err != nil {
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

func (d *document) Changes(context.Context) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.list, d.err
}

func (d *document) UpdateChanges(_ context.Context, change func([]byte) ([]byte, error)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	list, err := change(d.list)
	if err = errors.Join(d.err, d.listErr, err); err == nil {
		d.list = list
	}
	return err
}

func (d *document) fleet(t *testing.T, rs []*replica) *fixture {
	t.Cleanup(func() { time.Sleep(time.Second) }) // for the last edit to reach the watchers
	return newFleet(t, rs, admin.Fleet{Editor: d, Store: "redis"})
}

func TestStoredChangeRemovesAnOverrideOnlyWhereItHasArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		store := &document{watchers: rs[:2]}
		f := store.fleet(t, rs)
		rs[1].set("users", "timeout.limit", "7s")
		rs[2].set("users", "timeout.limit", "900ms")
		time.AfterFunc(200*time.Millisecond, func() { assert.Equal(t, "7s", rs[1].value("users", "timeout.limit"), "it has not arrived yet") })

		made := f.change("set", setLimit)
		assert.Equal(t, []string{"3s", "3s", "900ms"}, valuesIn(rs, "users", "timeout.limit"))
		assert.Equal(t, "arrived arrived missed", fates(made.Change))
		assert.Contains(t, made.Change.Processes[2].Reason, "does it watch this document in redis?")
		assert.Equal(t, []adminapi.Stored{{Store: "redis", Assignment: config.Assignment{Scope: config.Scope{Name: "users"}, Key: "timeout.limit", Value: "3s"}}}, made.Stored)
		assert.Len(t, get[adminapi.Changes](f, "changes").Changes, 1, "the removal of an override is part of it")

		store.apply(rs[2])
		assert.Equal(t, "arrived arrived arrived", fates(f.change("repeat", idOf(made)).Change))
		undone := store.fleet(t, rs).change("undo", idOf(made)).Change
		assert.Equal(t, []string{"5s", "7s", "900ms"}, valuesIn(rs, "users", "timeout.limit"))
		assert.Equal(t, []string{
			"Taken back in redis", "Undone in 127.0.0.1:1: timeout.limit 3s → 5s", "Undone in 127.0.0.1:2: timeout.limit 3s → 7s",
		}, report(undone)[:3])
		assert.Equal(t, "undone undone arrived", fates(undone), "the third has not heard of the undo")
		store.apply(rs[2])
		assert.True(t, f.change("undo", idOf(made)).Change.Complete)
	})
}

func TestStoredValueThatNobodyTookIsRemovedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 1)
		f := new(document).fleet(t, rs)
		rs[0].set("users", "timeout.limit", "900ms")
		made := f.change("set", setLimit)
		require.Len(t, made.Stored, 1)
		after := f.change("unset", `{"name": "users", "keys": ["timeout.limit"], "stored_only": true}`)
		assert.Empty(t, after.Stored)
		assert.Equal(t, "900ms", after.Find("timeout.limit").Value)
		assert.False(t, f.listed(made).CanUndo)
	})
}

func TestStoredValueUnderAWiderOverrideIsCoveredAndRemovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 1)
		f := (&document{watchers: rs}).fleet(t, rs)
		rs[0].set("*", "timeout.limit", "200ms")
		rs[0].set("users", "timeout.limit", "900ms")
		c := f.change("set", setLimit).Change
		assert.Equal(t, []any{"hidden", false}, []any{fates(c), c.Complete})
		assert.Equal(t, "900ms", rs[0].value("users", "timeout.limit"))
	})
}

func TestStoredSharedKeysGoToTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := (&document{watchers: rs}).fleet(t, rs)
		f.change("set", `{"name": "charge", "values": {"circuit.mode": "throttle"}}`)
		opened := f.change("set", `{"name": "payments", "values": {"circuit.mode": "force_open"}}`)
		assert.Equal(t, config.Assignment{Scope: config.Scope{Name: "payments", IsGroup: true}, Key: "circuit.mode", Value: "force_open", Previous: "throttle"}, opened.Stored[0].Assignment)
		f.change("unset", `{"name": "refund"}`)
		assert.Equal(t, "force_open", rs[0].value("refund", "circuit.mode"), "a member's unset leaves the group's")
		assert.Equal(t, "auto", f.change("unset", `{"name": "payments", "keys": ["circuit.mode"]}`).Find("circuit.mode").Value)
		assert.Contains(t, f.refusal("set", `{"name": "users", "values": {"endpoints.drained": "eu"}}`, 422), `no endpoint "eu"`)
		f.refusal("set", `{"name": "usres", "values": {"retry.enabled": "on"}}`, 404)
	})
}

func TestStoredChangeEverywhereBeatsCodeAndOutlivesEveryProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		store := &document{watchers: rs}
		search := spec{Name: "search", Settings: func(s *config.Settings) { s.Retry.Enabled = true }}
		rs[0].add(search)
		rs[1].add(search)
		f := store.fleet(t, rs)
		f.change("set", `{"name": "charge", "values": {"retry.enabled": "true"}}`)
		rs[1].set("users", "retry.enabled", "true")

		made := f.change("set", `{"name": "*", "everywhere": true, "values": {"retry.enabled": "false"}}`)
		assert.Equal(t, "arrived arrived", fates(made.Change))
		for _, name := range []string{"search", "charge", "users"} {
			assert.Equal(t, []string{"false", "false"}, valuesIn(rs, name, "retry.enabled"), name)
		}
		pass(24 * time.Hour)
		rs[0].start(t, admin.Options{})
		rs[0].add(search)
		store.apply(rs[0])
		assert.True(t, store.fleet(t, rs).change("undo", idOf(made)).Change.Complete)
		assert.Equal(t, []string{"true", "true"}, valuesIn(rs, "search", "retry.enabled"))
		assert.Equal(t, []string{"true", "true"}, valuesIn(rs, "charge", "retry.enabled"))
		assert.Equal(t, []string{"false", "true"}, valuesIn(rs, "users", "retry.enabled"))
	})
}

func TestStoresListKeepsWhatIsInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 1)
		store := &document{watchers: rs}
		f := store.fleet(t, rs)
		lasting := f.change("set", setLimit)
		for i := range 110 {
			f.change("set", fmt.Sprintf(`{"name": "charge", "values": {"timeout.limit": "%ds"}}`, i+1))
		}
		list := get[adminapi.Changes](store.fleet(t, rs), "changes")
		assert.Len(t, list.Changes, adminapi.KeptChanges+1)
		assert.True(t, list.Since.After(lasting.Change.Time))
		assert.True(t, f.listed(lasting).CanUndo)
	})
}

func TestStoredChangeStandsIfItsListCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 1)
		f := (&document{watchers: rs, listErr: errors.New("permission denied")}).fleet(t, rs)
		made := f.change("set", setLimit)
		assert.Contains(t, report(f.listed(made)), "Not in the list of changes that redis keeps: permission denied")
		assert.Equal(t, "5s", f.change("undo", idOf(made)).Find("timeout.limit").Value)
	})
}

func TestTemporaryChangeWhileTheStoreIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{Editor: &document{err: errDown}, Store: "etcd"})
		assert.Contains(t, f.refusal("set", setLimit, http.StatusBadGateway), "etcd: connection refused")
		made := f.change("set", `{"name": "users", "temporary": true, "values": {"timeout.limit": "3s"}}`)
		assert.Empty(t, made.Change.Store)
		assert.Equal(t, []string{"3s", "3s"}, valuesIn(rs, "users", "timeout.limit"))
		assert.Equal(t, "undone undone", fates(f.change("undo", idOf(made)).Change))
	})
}

func TestValueThatIsListedAsStoredHasHadItsEffect(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "users"})
	var applying sync.WaitGroup
	defer applying.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	applying.Go(func() {
		for n := 1; ctx.Err() == nil; n++ {
			values := command.Must(config.Values{}.With("timeout.limit", (time.Duration(n) * time.Millisecond).String()))
			assert.NoError(t, f.reg.Apply(config.FromRedis, config.Document{Defaults: values}))
		}
	})
	for checked := 0; checked < 100; {
		now := get[adminapi.Settings](f, "settings?name=users")
		for _, stored := range now.Stored {
			require.GreaterOrEqual(t, command.Must(time.ParseDuration(now.Find("timeout.limit").Value)), command.Must(time.ParseDuration(stored.Value)))
			checked++
		}
	}
}
