package command_test

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// The scopes of a database's registry. The command "db" has its group's name.
var (
	scopeAll, scopeGroup = config.Scope{Name: "*"}, config.Scope{Name: "db", IsGroup: true}
	scopeA, scopeB       = config.Scope{Name: "a"}, config.Scope{Name: "b"}
	scopeNamesake        = config.Scope{Name: "db"}
)

// database returns a registry with the members of the group "db", and "mail" outside it.
func database(members ...string) *command.Registry {
	reg := command.NewRegistry()
	run := func(context.Context, int) (int, error) { return 0, nil }
	for _, name := range members {
		command.Must(command.New(reg, command.Spec[int, int]{Name: name, Group: "db", Run: run}))
	}
	command.Must(command.New(reg, command.Spec[int, int]{Name: "mail", Run: run}))
	return reg
}

func setIn(reg *command.Registry, scope config.Scope, key, value string) config.Receipt {
	return command.Must(reg.Change(config.Change{Scope: scope, Set: map[string]string{key: value}}))
}

// originOf returns a key's value in a scope, its level, and the name for which it was set.
func originOf(reg *command.Registry, scope config.Scope, key string) []string {
	all := command.Must(reg.Inspect(scope)).Settings
	e := all[slices.IndexFunc(all, func(e config.Explanation) bool { return e.Key == key })]
	return []string{e.Value, e.Level.String(), e.Scope.Name}
}

func TestUnsetOnAMemberLeavesTheGroupsOverride(t *testing.T) {
	for key, v := range map[string][2]string{"timeout.limit": {"1s", "2s"}, "circuit.mode": {"force_open", "throttle"}} {
		for _, member := range []config.Scope{scopeA, scopeNamesake} {
			for _, keys := range [][]string{{key}, nil} {
				reg := database("a", "b", "db")
				setIn(reg, scopeGroup, key, v[0])
				setIn(reg, member, key, v[1])
				assert.Equal(t, []string{v[1], "override", member.Name}, originOf(reg, member, key))
				for range 2 {
					require.NoError(t, reg.Unset(member.Name, keys...))
					assert.Equal(t, []string{v[0], "group override", "db"}, originOf(reg, member, key))
					assert.Equal(t, []string{v[0], "group override", "db"}, originOf(reg, scopeB, key))
				}
			}
		}
	}
}

func TestSharedKeyHasTheValueThatWasSetLast(t *testing.T) {
	const key = "bulkhead.limit"
	reg := database("a", "b", "db")
	expect := func(want ...string) {
		t.Helper()
		for _, scope := range []config.Scope{scopeA, scopeB, scopeNamesake, scopeGroup} {
			require.Equal(t, want, originOf(reg, scope, key), scope)
		}
		require.Equal(t, want[0], strconv.Itoa(command.Must(reg.Settings("b")).Bulkhead.Limit))
	}
	setIn(reg, scopeA, key, "1")
	expect("1", "override", "a")
	require.NoError(t, reg.Unset("b", key))
	expect("1", "override", "a")
	setIn(reg, scopeGroup, key, "2")
	expect("2", "group override", "db")
	setIn(reg, scopeB, key, "3")
	setIn(reg, scopeNamesake, key, "4")
	expect("4", "override", "db")
	setIn(reg, scopeB, key, "5")
	setIn(reg, scopeA, key, "6")
	expect("6", "override", "a")
	require.NoError(t, reg.Unset("a"))
	expect("4", "override", "db")
	command.Must(reg.Change(config.Change{Scope: scopeGroup, Unset: []string{key}}))
	assert.Empty(t, command.Must(reg.Inspect(scopeAll)).Overrides)
}

func TestGroupShowsItsOwnValuesAndTheMembersThatDiffer(t *testing.T) {
	reg := database("b", "a")
	require.NoError(t, reg.Apply(config.FromFile, config.Document{Commands: map[string]config.Values{
		"db": command.Must(config.ParseValues(map[string]string{"retry.delay": "8s"})),
	}}))
	setIn(reg, scopeB, "timeout.limit", "300ms")
	require.NoError(t, reg.Set("db", map[string]string{"timeout.limit": "2s"}))
	setIn(reg, config.Scope{Name: "mail"}, "timeout.limit", "9s")

	view := command.Must(reg.Inspect(config.Scope{Name: "db"}))
	assert.Equal(t, scopeGroup, view.Scope)
	assert.Equal(t, []string{"a", "b"}, view.Members)
	assert.Equal(t, map[string][]string{"timeout.limit": {"b"}}, view.Differing)
	assert.Equal(t, []config.Assignment{{Scope: scopeGroup, Key: "timeout.limit", Value: "2s"}, {Scope: scopeB, Key: "timeout.limit", Value: "300ms"}}, view.Overrides)
	assert.Equal(t, view.Settings, command.Must(reg.Explain("db")))
	assert.Equal(t, []string{"2s", "group override", "db"}, originOf(reg, scopeGroup, "timeout.limit"))
	assert.Equal(t, []string{"8s", "file", ""}, originOf(reg, scopeGroup, "retry.delay"))

	_, err := reg.Inspect(config.Scope{Name: "a", IsGroup: true})
	assert.ErrorContains(t, err, `"a" is no group, but a command of group "db"`)
	assert.ErrorContains(t, reg.Unset("dbs"), `did you mean "db"?`)
}

func TestAllRetriesStopInOneStep(t *testing.T) {
	reg := database("a", "b")
	require.NoError(t, reg.Declare("coded", func(s *config.Settings) { s.Retry.Enabled = true }))
	setIn(reg, scopeGroup, "retry.enabled", "on")
	setIn(reg, config.Scope{Name: "mail"}, "retry.enabled", "on")
	setIn(reg, scopeA, "retry.delay", "1s")
	before := command.Must(reg.Inspect(scopeAll))
	require.Equal(t, []string{"a", "b", "coded", "mail"}, before.Differing["retry.enabled"])

	receipt := command.Must(reg.Change(config.Change{Scope: scopeAll, Set: map[string]string{"retry.enabled": "off"}, Everywhere: true}))
	assert.Equal(t, map[string][]string{"retry.delay": {"a"}}, command.Must(reg.Inspect(scopeAll)).Differing)
	assert.False(t, command.Must(reg.Settings("mail")).Retry.Enabled)
	require.NoError(t, reg.Undo(receipt))
	assert.Equal(t, before, command.Must(reg.Inspect(scopeAll)))
}

func TestUndoNeverReplacesALaterChange(t *testing.T) {
	for _, later := range []config.Scope{scopeAll, scopeGroup, scopeA, scopeB} {
		reg := database("a", "b")
		setIn(reg, scopeA, "circuit.mode", "throttle")
		receipt := command.Must(reg.Change(config.Change{Scope: scopeA, Unset: []string{"circuit.mode"}}))
		setIn(reg, later, "circuit.mode", "force_open")
		err := reg.Undo(receipt)
		require.ErrorIs(t, err, command.ErrConflict)
		assert.ErrorContains(t, err, `circuit.mode has been set to force_open for "`+later.Name)
		assert.Equal(t, "force_open", originOf(reg, scopeA, "circuit.mode")[0])
	}

	reg := database("a", "b")
	receipt := setIn(reg, scopeA, "timeout.limit", "1s")
	setIn(reg, scopeB, "timeout.limit", "2s")
	setIn(reg, scopeA, "retry.delay", "3s")
	require.NoError(t, reg.Undo(receipt), "changes to other keys and commands are no conflict")
	assert.Len(t, command.Must(reg.Inspect(scopeAll)).Overrides, 2)
	assert.ErrorIs(t, reg.Undo(receipt), command.ErrConflict)
}

func TestOnlyOneOfManyConditionalChangesWins(t *testing.T) {
	reg := database("a")
	var (
		wins    atomic.Int32
		writers sync.WaitGroup
	)
	for i := range 50 {
		writers.Go(func() {
			_, err := reg.Change(config.Change{
				Scope: scopeA, Set: map[string]string{"timeout.limit": strconv.Itoa(i+1) + "ms"}, Seen: map[string]string{"Timeout.Limit": "5000ms"},
			})
			if err == nil {
				wins.Add(1)
			} else {
				assert.ErrorIs(t, err, command.ErrConflict)
			}
		})
	}
	writers.Wait()
	assert.EqualValues(t, 1, wins.Load())
}

func TestOverrideRemembersTheValueThatItReplaced(t *testing.T) {
	for _, forced := range []config.Scope{scopeA, scopeB, scopeGroup} {
		reg := database("a", "b")
		setIn(reg, scopeA, "circuit.mode", "throttle")
		setIn(reg, forced, "circuit.mode", "force_open")
		setIn(reg, forced, "circuit.mode", "force_open")
		assert.Equal(t, []config.Assignment{{Scope: forced, Key: "circuit.mode", Value: "force_open", Previous: "throttle"}},
			command.Must(reg.Inspect(scopeA)).Overrides)
	}
}

func TestBadChangesAndReceiptsChangeNothing(t *testing.T) {
	reg, limit := database("a"), []string{"timeout.limit"}
	_, err := reg.Change(config.Change{Scope: scopeA, Set: map[string]string{"Timeout.Limit": "1s"}, Unset: limit})
	assert.ErrorContains(t, err, "timeout.limit is both set and unset")
	for want, a := range map[string]config.Assignment{
		"needs a unit":       {Scope: scopeA, Key: "timeout.limit", Value: "1"},
		"unknown command":    {Scope: scopeB, Key: "timeout.limit", Value: "1s"},
		"not among its keys": {Scope: scopeA, Key: "retry.delay", Value: "1s"},
	} {
		assert.ErrorContains(t, reg.Undo(config.Receipt{Scope: scopeA, Keys: limit, Before: []config.Assignment{a}}), want)
	}
	assert.Empty(t, command.Must(reg.Inspect(scopeAll)).Overrides)
}

// Whatever came before, a change gives its scope the value that it names, a
// member leaves its group's overrides alone, and undoing restores every scope.
func TestAnyChangesAreUndoneExactly(t *testing.T) {
	scopes, keys := []config.Scope{scopeGroup, scopeAll, scopeA, scopeB, scopeNamesake, {Name: "mail"}}, []string{"circuit.min_calls", "cache.max_entries"}
	seeded.Check(t, func(t *rapid.T) {
		reg := database("a", "db", "b")
		views := func() (all []config.View) {
			for _, scope := range scopes {
				all = append(all, command.Must(reg.Inspect(scope)))
			}
			return all
		}
		ofGroup := func(v config.View) []config.Assignment {
			return slices.DeleteFunc(append([]config.Assignment{}, v.Overrides...), func(a config.Assignment) bool { return a.Scope != scopeGroup })
		}
		var (
			states   [][]config.View
			receipts [][]byte
		)
		for range rapid.IntRange(1, 10).Draw(t, "steps") {
			key, value := rapid.SampledFrom(keys).Draw(t, "key"), rapid.IntRange(-1, 3).Draw(t, "value")
			c := config.Change{Scope: rapid.SampledFrom(scopes).Draw(t, "scope"), Everywhere: rapid.Bool().Draw(t, "everywhere")}
			switch value {
			case -1:
				c.UnsetAll = true
			case 0:
				c.Unset = []string{key}
			default:
				c.Set = map[string]string{key: strconv.Itoa(value)}
			}
			before := views()
			states, receipts = append(states, before), append(receipts, command.Must(json.Marshal(command.Must(reg.Change(c)))))
			if value > 0 {
				require.Equal(t, []string{c.Set[key], c.Scope.Name}, slices.Delete(originOf(reg, c.Scope, key), 1, 2))
			}
			if c.Scope != scopeAll && c.Scope != scopeGroup {
				require.Equal(t, ofGroup(before[0]), ofGroup(views()[0]))
			}
			for _, scope := range scopes[2:] {
				s := command.Must(reg.Settings(scope.Name))
				require.Equal(t, originOf(reg, scope, keys[0])[0], strconv.Itoa(s.Circuit.MinCalls))
				require.Equal(t, originOf(reg, scope, keys[1])[0], strconv.Itoa(s.Cache.MaxEntries))
			}
		}
		for i, text := range slices.Backward(receipts) {
			var receipt config.Receipt
			require.NoError(t, json.Unmarshal(text, &receipt))
			require.NoError(t, reg.Undo(receipt))
			require.Equal(t, states[i], views())
		}
	})
}
