package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestWorstComeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		recovered := f.add(spec{Name: "c recovered"})
		call(recovered, 1, errDown)
		pass(time.Minute)
		call(recovered, 50, nil)
		f.add(spec{Name: "a idle"})
		call(f.add(spec{Name: "b healthy"}), 50, nil)
		shaky := f.add(spec{Name: "d shaky"})
		call(shaky, 95, nil)
		call(shaky, 5, errDown)
		hidden := f.add(spec{Name: "e behind a fallback", Fallback: fallback.Value[error]("spare")})
		call(hidden, 6, nil)
		call(hidden, 4, errDown)
		call(f.add(spec{Name: "f down"}), 40, errDown)

		s := f.status("")
		assert.Equal(t, []string{"f down", "d shaky", "e behind a fallback", "c recovered", "b healthy", "a idle"}, names(s))
		assert.Equal(t, map[adminapi.Health]int{"failing": 1, "degraded": 2, "healthy": 2, "idle": 1}, s.Summary.Health)
		assert.Equal(t, "open", s.Commands[0].Circuit)
		assert.InDelta(t, 0.4, s.Commands[2].ErrorRate, 0)
	})
}

func TestFailuresThatRetriesHideStillShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, runs := newFixture(t), 0
		call(f.add(spec{Name: "a", Settings: func(s *config.Settings) { s.Retry.Enabled = true }, Run: func(context.Context, error) (string, error) {
			if runs++; runs%3 == 0 {
				return "", errDown
			}
			return "ok", nil
		}}), 10, nil)
		d := f.detail("a")
		assert.Zero(t, d.ErrorRate)
		assert.Equal(t, adminapi.Degraded, d.Health)
	})
}

func TestFilterAndPages(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "Users.Get", Group: "db"})
	f.add(spec{Name: "users.put", Group: "db"})
	f.add(spec{Name: "orders.get"})
	for query, want := range map[string][]string{
		"filter=USERS":     {"Users.Get", "users.put"},
		"filter=+get++db":  {"Users.Get"},
		"group=db":         {"Users.Get", "users.put"},
		"filter=.*":        nil,
		"offset=1&limit=1": {"orders.get"},
		"offset=9":         nil,
		"name=users.put&name=nobody&name=Users.Get&name=users.put": {"users.put", "Users.Get"},
		"limit=0":                            nil,
		"offset=2&limit=9223372036854775807": {"users.put"},
	} {
		s := f.status(query)
		assert.Equal(t, want, names(s), query)
		assert.NotNil(t, s.Commands, "an empty list is not null")
		assert.Equal(t, 3, s.Summary.Commands)
	}
	assert.Equal(t, 2, f.status("filter=users&limit=1").Matched)
	assert.Equal(t, []string{"Users.Get", "users.put"}, f.status("filter=users&limit=1&names=true").Names)
}

func TestRecentFiguresForgetThePast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, takes := newFixture(t), 900*time.Millisecond
		c := f.add(spec{
			Name:     "a",
			CacheKey: func(_ context.Context, err error) string { return fmt.Sprint(err) },
			Run:      func(_ context.Context, err error) (string, error) { time.Sleep(takes); return "ok", err },
		})
		call(c, 10, errDown)
		takes = 10 * time.Millisecond
		pass(21 * time.Second) // to 30s
		call(c, 40, nil)
		pass(3*time.Second - takes)

		d := f.detail("a")
		assert.InDelta(t, 5, d.Rate, 0, "40 calls in 8 seconds")
		assert.Zero(t, d.ErrorRate)
		assert.InDelta(t, 10, d.Latency.P99, 1)
		assert.InDelta(t, 39.0/40, *d.CacheHitRate, 0)
		assert.Equal(t, uint64(10), d.Totals["CallFailed"])

		pass(10 * time.Second)
		d = f.detail("a")
		assert.Zero(t, d.Rate)
		assert.Nil(t, d.Latency)
		assert.Nil(t, d.CacheHitRate)
		pass(10 * time.Minute)
		assert.Equal(t, adminapi.Idle, f.detail("a").Health)
	})
}

func TestFirstLookShowsTheLastTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "a"})
		for i := range 150 {
			call(c, i, nil)
			call(c, i%2, errDown)
			pass(5 * time.Second)
		}
		s := f.status("history=true")
		h := s.Commands[0].History
		require.Len(t, h.Succeeded, 120)
		for i := range 120 {
			require.Equal(t, []uint32{uint32(30 + i), uint32(i % 2)}, []uint32{h.Succeeded[i], h.Failed[i]})
		}
		assert.True(t, h.End.Equal(time.Now()))
		assert.Equal(t, h, s.Summary.History)
		assert.Nil(t, f.status("").Commands[0].History, "only on request")

		pass(10 * time.Minute)
		assert.Empty(t, f.detail("a").History.Succeeded)
	})
}

func TestHistoryOfALateCommandLinesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		pass(11 * time.Second)
		call(f.add(spec{Name: "late"}), 30, errDown)
		pass(4 * time.Second)
		h := f.detail("late").History
		assert.Equal(t, []uint32{0, 0, 30}, h.Failed)
		assert.Equal(t, []string{"closed", "closed", "open"}, h.Circuit)
	})
}

func TestCallsBeforeTheHandlerAreNoSpike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := &fixture{T: t, reg: command.NewRegistry()}
		c := before.add(spec{Name: "a"})
		call(c, 1000, nil)
		f := newFixtureWith(t, before.reg, admin.Options{})
		call(c, 5, nil)
		pass(5 * time.Second)
		d := f.detail("a")
		assert.Equal(t, []uint32{5}, d.History.Succeeded)
		assert.InDelta(t, 1, d.Rate, 0)
		assert.Equal(t, uint64(1005), d.Calls)
	})
}

func TestOnePartitionDownIsNamedAndOnlyDegrades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFixture(t), 0
		c := f.add(spec{Name: "a", Partition: func(_ context.Context, err error) string {
			if n++; err != nil {
				return "z-down"
			}
			return fmt.Sprint("up", n%60)
		}})
		call(c, 600, nil)
		call(c, 25, errDown)
		d := f.detail("a")
		assert.Equal(t, adminapi.Degraded, d.Health)
		assert.Equal(t, []any{"1 of 61 partitions unhealthy", 50}, []any{d.Stats["partitions.unhealthy"].Text, len(d.WorstPartitions)})
		assert.Equal(t, []string{"z-down", "open", "z-down"}, []string{d.WorstPartitions[0].Name, d.WorstPartitions[0].Circuit, d.LastError.Partition})
	})
}

func TestOptionalLayersShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWith(t, command.NewRegistry(command.AllowChaos()), admin.Options{})
		with := func(name string, values map[string]string, s spec) *cmd {
			s.Name = name
			c := f.add(s)
			require.NoError(t, f.reg.Set(name, values))
			return c
		}
		slow := func(context.Context, error) (string, error) { time.Sleep(30 * time.Millisecond); return "ok", nil }
		call(with("hedged", map[string]string{"hedge.enabled": "on", "hedge.delay": "20ms"}, spec{Hedge: true, Run: slow}), 2, nil)
		call(with("limited", map[string]string{"ratelimit.enabled": "on", "ratelimit.burst": "1"}, spec{}), 4, nil)
		call(with("chaotic", map[string]string{"chaos.enabled": "on", "chaos.error_rate": "1"}, spec{}), 5, nil)
		call(with("throttled", map[string]string{"circuit.mode": "throttle"}, spec{}), 200, errDown)
		pass(100 * time.Millisecond)

		assert.True(t, f.status("").AllowsChaos)
		assert.InDelta(t, 0.02, f.detail("hedged").Stats["hedge.delay"].Number, 0)
		assert.InDelta(t, 2, f.detail("hedged").Recent["Hedged"], 0)
		assert.InDelta(t, 3, f.detail("limited").Recent["RateLimited"], 0)
		assert.InDelta(t, 5, f.detail("chaotic").Recent["ChaosInjected"], 0)
		assert.Contains(t, f.detail("chaotic").Features, "chaos")
		assert.Positive(t, f.detail("throttled").Stats[adminapi.StatShedding].Number)
		assert.Contains(t, f.detail("throttled").Stats["circuit.shedding_reason"].Text, "calls have failed")
	})
}

type hostileError struct{}

func (hostileError) Error() string { panic("no text") }

func TestLastErrorIsBoundedText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "a"})
		call(c, 1, errors.New("x"+strings.Repeat("é", 100_000)))
		text := f.detail("a").LastError.Error
		assert.True(t, len(text) < 520 && utf8.ValidString(text) && strings.Contains(text, "é … é"), text)

		pass(time.Second)
		call(c, 1, hostileError{})
		assert.Contains(t, f.detail("a").LastError.Error, "no text")
	})
}

func TestAnyPrintableNameWorks(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"GET /users/{id}", "..", "a//b/../c", "/pkg.Service/Method", "50% & more?#+;", "<b>名前</b>", `a"b\`, "api/v1/status"} {
		f.add(spec{Name: name})
		assert.Equal(t, name, f.detail(url.QueryEscape(name)).Name)
		f.post("set", fmt.Sprintf(`{"name": %q, "values": {"retry.enabled": "on"}}`, name))
		assert.Equal(t, "true", byKey(get[adminapi.Settings](f, "settings?name="+url.QueryEscape(name)))["retry.enabled"].Value)
	}
}

func TestObserverMayUseTheHandlerWhileItSamples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var seen string
		defer f.reg.Events().Observe(func(context.Context, events.Event) { seen = f.detail("a").Circuit }, events.CircuitHalfOpened)()
		call(f.add(spec{Name: "a"}), 20, errDown)
		pass(10 * time.Second) // reading the statistics is what moves the circuit on
		assert.Equal(t, "half-open", seen)
	})
}

func TestFiguresStaySaneUnderConcurrentUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				for n := range 60 {
					c := f.add(spec{Name: fmt.Sprint("c", n%7)})
					call(c, 3, []error{nil, errDown}[n%2])
					f.post("set", fmt.Sprintf(`{"name": "*", "values": {"bulkhead.limit": "%d"}}`, 10+i))
					get[adminapi.Feed](f, "feed")
					assert.LessOrEqual(t, f.status("history=true").Summary.Rate, 100.0)
					time.Sleep(time.Second)
				}
			})
		}
		wg.Wait()
		synctest.Wait()
		h, total := f.status("history=true").Summary.History, uint32(0)
		for i := range h.Failed {
			total += h.Succeeded[i] + h.Failed[i]
		}
		assert.Equal(t, uint32(4*60*3), total, "each call is in one step")
	})
}

func TestStatisticsComeWithACatalogThatSaysHowToMergeThem(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"users.get", "users.put"} {
		f.add(spec{Name: name, Group: "users", Settings: func(s *config.Settings) { s.Bulkhead.Limit = 7 }})
	}
	assert.Nil(t, f.status("").Catalog)
	status := f.status("catalog=true")
	described := make(map[string]adminapi.Stat)
	for _, st := range status.Catalog.Stats {
		described[st.Key] = st
	}
	for _, c := range status.Commands {
		for key := range c.Stats {
			assert.Contains(t, described, key)
		}
		assert.NotContains(t, c.Stats, "abandoned_runs", "it is zero")
		assert.NotContains(t, c.Stats, "hedge.delay", "it does not apply")
		assert.Equal(t, adminapi.Value{Number: 7}, described[adminapi.StatLimit].AcrossProcesses.Apply(adminapi.Value{Number: 9}, c.Stats[adminapi.StatLimit]))
	}
	assert.True(t, described[adminapi.StatLimit].Shared)
	assert.Contains(t, status.Catalog.Kinds, adminapi.Kind{Name: "TimedOut", Note: "timeouts", Tone: adminapi.Warn})
}
