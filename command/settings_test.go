package command_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

func values(list ...string) config.Values { return command.Must(config.ParseValues(pairs(list...))) }

func explained(t *testing.T, reg *command.Registry, name, key string) string {
	all, err := reg.Explain(name)
	require.NoError(t, err)
	e := all[slices.IndexFunc(all, func(e config.Explanation) bool { return e.Key == key })]
	return e.Value + " from " + e.Level.String()
}

func TestEachLevelCoversAndUncoversTheOneBelow(t *testing.T) {
	for _, key := range []string{"cache.max_entries", "bulkhead.limit"} { // a command's, and a group's
		assign := func(n int) func(*config.Settings) {
			return func(s *config.Settings) { s.Cache.MaxEntries, s.Bulkhead.Limit = n, n }
		}
		reg := command.NewRegistry(command.WithDefaults(assign(1)))
		expect := func(name, want string) {
			t.Helper()
			require.Equal(t, want, explained(t, reg, name, key))
			s := command.Must(reg.Settings(name))
			require.Equal(t, want[:1], command.Must(config.LookupKey(key)).Format(&s))
		}
		section := func(v string) map[string]config.Values { return map[string]config.Values{"coded": values(key, v)} }
		require.NoError(t, reg.Declare("bare", nil))
		expect("bare", "1 from registry defaults")
		require.NoError(t, reg.Apply(config.FromFile, config.Document{Defaults: values(key, "2"), Commands: section("5")}))
		expect("bare", "2 from file defaults")
		require.NoError(t, reg.Declare("coded", assign(4)))
		expect("coded", "5 from file")
		require.NoError(t, reg.Apply(config.FromEtcd, config.Document{Defaults: values(key, "3"), Commands: section("6")}))
		expect("bare", "3 from etcd defaults")
		expect("coded", "6 from etcd")
		require.NoError(t, reg.Set("coded", pairs(key, "8")))
		require.NoError(t, reg.Set("*", pairs(key, "7")))
		require.NoError(t, reg.Declare("later", nil))
		expect("later", "7 from override for *")
		expect("coded", "8 from override")

		require.NoError(t, reg.Unset("coded", key))
		expect("coded", "7 from override for *")
		require.NoError(t, reg.Unset("*"))
		require.NoError(t, reg.Apply(config.FromEtcd, config.Document{}))
		expect("coded", "5 from file")
		require.NoError(t, reg.Apply(config.FromFile, config.Document{}))
		expect("coded", "4 from code")
	}
}

func TestSpecSettingsAreRunAgainOverNewDefaults(t *testing.T) {
	reg := command.NewRegistry()
	cmd := command.Must(named(reg, "dep", "", func(s *config.Settings) {
		_, _ = reg.Explain("*") // no lock is held
		s.Retry.Enabled = false
		s.Timeout.Limit -= time.Second
	}))
	require.NoError(t, reg.Apply(config.FromFile, config.Document{Defaults: values("retry.enabled", "on", "timeout.limit", "3s")}))
	assert.False(t, cmd.Settings().Retry.Enabled)
	assert.Equal(t, 2*time.Second, cmd.Settings().Timeout.Limit)
	assert.Equal(t, "false from code", explained(t, reg, "dep", "retry.enabled"))

	before := cmd.Settings()
	assert.ErrorContains(t, reg.Apply(config.FromFile, config.Document{Defaults: values("timeout.limit", "1s")}), "timeout.limit: 0s is not allowed")
	assert.Equal(t, before, cmd.Settings())
}

func TestRefusedUpdateChangesNothing(t *testing.T) {
	r := newRig(t, spec{})
	before := r.Settings()
	for want, err := range map[string]error{
		`unknown key "retry.max_atempts": did you mean "retry.max_attempts"?`: r.reg.Set("dep", pairs("retry.enabled", "on", "retry.max_atempts", "2")),
		`timeout.limit: "200" is not allowed: a duration needs a unit`:        r.reg.Set("*", pairs("retry.enabled", "on", "timeout.limit", "200")),
		`unknown command "dip": did you mean "dep"?`:                          r.reg.Set("dip", pairs("retry.enabled", "on")),
		`unknown key "limit"`:               r.reg.Unset("dep", "limit"),
		`timeout.grace: -1s is not allowed`: r.Configure(func(s *config.Settings) { s.Retry.Enabled, s.Timeout.Grace = true, -time.Second }),
		`set Spec.CacheKey`:                 r.Enable(config.Cache),
		`set Spec.CollapseKey`:              r.Enable(config.Collapser),
		`set Spec.Fallback`:                 r.Enable(config.Fallback),
		`did you mean "circuit.enabled"?`:   r.Disable("circuits"),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, before, r.Settings())
	assert.Equal(t, slices.Repeat([]events.Kind{events.SettingsRejected}, 9), r.kinds())

	r.set(" Retry.Max-Attempts ", " 5 ", "retry.delay", "100MS")
	require.Len(t, r.events, 1)
	assert.Equal(t, []events.Change{{Key: "retry.max_attempts", From: "3", To: "5"}}, r.events[0].Changes)
}

func TestConcurrentConfiguresLoseNothing(t *testing.T) {
	r := newRig(t, spec{})
	var writers sync.WaitGroup
	for range 200 {
		writers.Go(func() { assert.NoError(t, r.Configure(func(s *config.Settings) { s.Bulkhead.Limit++ })) })
	}
	writers.Wait()
	assert.Equal(t, 200, r.Stats().Limit)
	assert.Equal(t, "5s from built-in", explained(t, r.reg, "dep", "timeout.limit"))
}

func TestBadSpecs(t *testing.T) {
	reg := command.NewRegistry()
	run := func(context.Context, action) (int, error) { return 0, nil }
	for want, s := range map[string]spec{
		"Spec.Run is nil":                  {Name: "a"},
		"Spec.Name is empty":               {Run: run},
		`Spec.Name is "*"`:                 {Name: "*", Run: run},
		"no spaces around":                 {Name: "a ", Run: run},
		"use at most 256":                  {Name: strings.Repeat("a", 257), Run: run},
		"Spec.Group":                       {Name: "a", Group: "\n", Run: run},
		"contradicts":                      {Name: "a", Run: run, Hedge: true, AtMostOnce: true},
		"needs Spec.CacheKey":              {Name: "a", Run: run, CacheStore: new(mapStore)},
		"retry.delay: -1ns is not allowed": {Name: "a", Run: run, Settings: func(s *config.Settings) { s.Retry.Delay = -1 }},
	} {
		_, err := command.New(reg, s)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, reg.Names())
	assert.False(t, reg.Has("a"))
	assert.Panics(t, func() { command.Must(named(nil, "a", "", nil)) })
	assert.ErrorContains(t, command.NewRegistry(command.WithDefaults(func(s *config.Settings) { s.Retry.Jitter = 2 })).Declare("a", nil),
		"WithDefaults: retry.jitter")
}

func TestRegistryRefusesTooManyNames(t *testing.T) {
	reg := command.NewRegistry()
	for i := range 10000 {
		require.NoError(t, reg.Declare(strconv.Itoa(i), nil))
	}
	assert.ErrorContains(t, reg.Do(t.Context(), "more", func(context.Context) error { return nil }), "at most 10000 names")
	assert.NoError(t, reg.Declare("7", nil))
}

func TestCommandsOfOneNameShareSettingsAndStatistics(t *testing.T) {
	reg := command.NewRegistry()
	limit := func(d time.Duration) func(*config.Settings) { return func(s *config.Settings) { s.Timeout.Limit = d } }
	first := command.Must(named(reg, "db", "", limit(time.Minute)))
	assert.Equal(t, time.Minute, command.Must(named(reg, "db", "", nil)).Settings().Timeout.Limit)
	assert.NoError(t, reg.Declare("db", limit(time.Minute)))
	assert.ErrorContains(t, reg.Declare("db", limit(time.Hour)), "timeout.limit = 1m0s")
	_, err := named(reg, "db", "other", nil)
	assert.ErrorContains(t, err, `already in group "db"`)

	text, err := command.Do(t.Context(), reg, "db", func(context.Context) (string, error) { return "", errDown },
		func(context.Context, error) (string, error) { return "spare", nil })
	require.NoError(t, err)
	assert.Equal(t, "spare", text)
	_, err = command.Do(t.Context(), reg, "db", fails(errDown), nil)
	assert.Equal(t, errDown, err)
	require.NoError(t, reg.Do(t.Context(), "db", func(context.Context) error { return nil }))
	st := first.Stats()
	assert.Equal(t, []uint64{3, 1, 1, 1}, []uint64{st.Calls, st.Succeeded, st.Degraded, st.Failed})
	assert.EqualValues(t, 3, st.Latency.Count())
}

func TestGroupSharesStateAndItsKeys(t *testing.T) {
	reg := command.NewRegistry()
	minCalls := func(n int) func(*config.Settings) { return func(s *config.Settings) { s.Circuit.MinCalls = n } }
	read := command.Must(named(reg, "db.read", "db", nil))
	write := command.Must(named(reg, "db.write", "db", minCalls(1)))
	assert.Equal(t, 1, read.Settings().Circuit.MinCalls)
	_, err := named(reg, "db.other", "db", minCalls(2))
	assert.ErrorContains(t, err, `circuit.min_calls belongs to group "db"`)

	sub := reg.Events().Subscribe(events.CircuitOpened)
	defer sub.Close()
	_, _ = write.Execute(t.Context(), fails(errDown))
	_, err = read.Execute(t.Context(), returns(1))
	assert.ErrorContains(t, err, "db.read: circuit open")
	assert.Equal(t, "db", (<-sub.C).Command)
	require.NoError(t, reg.ResetCircuit("db"))
	assert.Equal(t, circuit.Closed, read.Stats().Circuit)

	require.NoError(t, reg.Set("db.read", pairs("bulkhead.limit", "7", "timeout.limit", "7s")))
	assert.Equal(t, 7, write.Stats().Limit)
	assert.Equal(t, 5*time.Second, write.Settings().Timeout.Limit)
	require.NoError(t, reg.Set("db", pairs("timeout.limit", "1s")))
	assert.Equal(t, time.Second, write.Settings().Timeout.Limit)
	assert.Equal(t, 7*time.Second, read.Settings().Timeout.Limit, "a member's own override wins")
	require.NoError(t, reg.Unset("db"))
	assert.Equal(t, 5*time.Second, write.Settings().Timeout.Limit)
	assert.Equal(t, 16384, read.Stats().Limit)

	require.NoError(t, reg.Apply(config.FromFile, config.Document{Commands: map[string]config.Values{
		"db":      values("bulkhead.limit", "8", "retry.delay", "8s"),
		"db.read": values("bulkhead.limit", "9", "bulkhead.queue", "9"),
	}}))
	s := write.Settings()
	assert.Equal(t, []int{8, 9, 8}, []int{s.Bulkhead.Limit, s.Bulkhead.Queue, int(s.Retry.Delay.Seconds())})
}

type hostKey struct{}

func partitioned(t *testing.T, settings ...string) (*rig, func(string, action) <-chan result) {
	r := newRig(t, spec{CacheKey: oneKey, Partition: func(ctx context.Context, _ action) string { return ctx.Value(hostKey{}).(string) }}, settings...)
	return r, func(host string, a action) <-chan result {
		defer synctest.Wait()
		return r.ExecuteAsync(context.WithValue(t.Context(), hostKey{}, host), a)
	}
}

func (r *rig) partitions() (names []string) {
	for _, p := range r.Stats().Partitions {
		names = append(names, p.Name)
	}
	return names
}

func TestPartitionsAreKeptApart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, call := partitioned(t, "circuit.min_calls", "1", "collapser.enabled", "on")
		call("dead", fails(errDown))
		assert.ErrorContains(t, (<-call("dead", returns(0))).Err, `dep ("dead"): circuit open`)
		assert.Equal(t, 1, (<-call("a", returns(1))).Value)
		assert.Equal(t, 2, (<-call("b", returns(2))).Value)
		assert.Equal(t, 1, (<-call("a", returns(3))).Value)
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
		assert.Equal(t, "dead", r.events[0].Partition)
	})
}

func TestPartitionsAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, call := partitioned(t, "circuit.min_calls", "1", "partitions.max", "3", "cache.enabled", "off", "timeout.limit", "1s")
		call("open", fails(errDown))
		<-call("behind", after(time.Hour, returns(1)))
		for i := range 100 {
			call(strconv.Itoa(i), returns(1))
		}
		require.Equal(t, []string{"99", "behind", "open"}, r.partitions(), "closed ones go first")
		call("x", hangs)
		call("y", hangs)
		require.Equal(t, []string{"behind", "x", "y"}, r.partitions(), "then open ones, but never a busy one")
		require.NoError(t, (<-call("z", returns(1))).Err)
		require.Equal(t, []string{command.OverflowPartition, "behind", "x", "y"}, r.partitions())
		time.Sleep(2 * time.Second)
		r.set("partitions.max", "1")
		assert.Equal(t, []string{command.OverflowPartition, "behind"}, r.partitions())
	})
}
