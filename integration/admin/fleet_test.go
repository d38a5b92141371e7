package admin_test

import (
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func TestFleetSumsCountsAndMergesHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		f := newFleet(t, rs, admin.Fleet{})
		rs[0].latency.Store(int64(time.Millisecond))
		rs[1].latency.Store(int64(time.Millisecond))
		rs[2].latency.Store(int64(100 * time.Millisecond))
		call(rs[0].users, 45, nil)
		call(rs[1].users, 50, nil)
		call(rs[2].users, 5, errDown)
		require.NoError(t, rs[1].reg.Set("users", map[string]string{"timeout.limit": "3s"}))

		status := f.status("")
		assert.Equal(t, []string{"users", "charge", "refund"}, names(status))
		assert.Equal(t, 1, status.Summary.Health[adminapi.Failing])
		assert.Equal(t, []any{rs[2].name, []string{"users"}}, []any{status.Fleet.Processes[0].Name, status.Fleet.Processes[0].Summary.Worst})
		c := status.Commands[0]
		assert.Equal(t, adminapi.Outcomes{Succeeded: 95, Failed: 5}, c.Outcomes)
		assert.Equal(t, 0.05, c.ErrorRate)
		assert.Equal(t, adminapi.Failing, c.Health)
		assert.Equal(t, &adminapi.Spread{
			Processes: 3, Health: map[adminapi.Health]int{adminapi.Failing: 1, adminapi.Healthy: 2},
			Worst: []string{rs[2].name}, DifferingKeys: []string{"timeout.limit"},
		}, c.Spread)
		assert.LessOrEqual(t, c.Latency.P90, 1.0, "neither a mean nor the greatest of the processes' percentiles")
		assert.InDelta(t, 95, c.Latency.P99, 5)
		assert.Equal(t, rs[2].name, c.Trouble.Error.Process)

		d := f.detail("users")
		require.Len(t, d.Processes, 3)
		assert.Equal(t, uint64(5), d.Totals["CallFailed"])
		assert.Equal(t, rs[2].name, d.Processes[0].Process)
		assert.Equal(t, []bool{true, false, true}, []bool{d.Processes[0].Differs, d.Processes[1].Differs, d.Processes[2].Differs})
		assert.Equal(t, map[string]string{"timeout.limit": "3s"}, d.Processes[2].OwnSettings)

		limit := get[adminapi.Settings](f, "settings?name=users").Find("timeout.limit")
		require.Len(t, limit.Variants, 2)
		assert.Equal(t, rs[0].value("users", "timeout.limit"), limit.Value)
		assert.Equal(t, adminapi.Variant{Value: "3s", Level: "override", Processes: []string{rs[1].name}}, limit.Variants[1])

		paged := f.status("filter=PAY&names=true&name=refund")
		assert.Equal(t, []string{"charge", "refund"}, paged.Names)
		assert.Equal(t, []string{"refund"}, names(paged))
		assert.Contains(t, decode[adminapi.Problem](f, f.do(http.MethodGet, "api/v1/command?name=user", ""), 404).Error, `did you mean "users"`)
	})
}

func TestFleetHistoryIsTheSumOfWholeHistories(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		time.Sleep(time.Second)
		for i := range 90 { // past the length of the history, at a pace that is not the steps'
			call(rs[0].users, 1+i%7, nil)
			call(rs[1].users, 1+i%3, nil)
			time.Sleep(7*time.Second + time.Millisecond)
		}
		want := rs[0].detail("users").History.Succeeded
		for i, n := range rs[1].detail("users").History.Succeeded {
			want[i] += n
		}
		status := f.status("history=true&name=users")
		assert.Len(t, want, 120)
		assert.Equal(t, want, status.Commands[0].History.Succeeded)
		assert.Equal(t, want, status.Summary.History.Succeeded)
		assert.Equal(t, want, f.detail("users").History.Succeeded)
	})
}

func TestProcessThatHangsDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		f := newFleet(t, rs, admin.Fleet{})
		rs[2].hang(http.MethodGet)
		var waited time.Duration
		for range 30 {
			began := time.Now()
			f.status("")
			waited += time.Since(began)
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(t, waited, 100*time.Millisecond, "in all")

		began := time.Now()
		status, d := f.status(""), f.detail("users")
		assert.Contains(t, feedKinds(f), adminapi.ProcessUnreachable)
		assert.Zero(t, time.Since(began))
		assert.NotEmpty(t, status.Fleet.Processes[0].Error, "the worst comes first")
		assert.Nil(t, status.Fleet.Processes[0].Summary)
		assert.Equal(t, 2, status.Commands[0].Spread.Processes)
		require.Len(t, d.Missed, 1)
		assert.Equal(t, rs[2].name, d.Missed[0].Process)

		assert.Equal(t, "arrived arrived missed", fates(f.change("reset", `{"name": "users"}`).Change))
		assert.LessOrEqual(t, time.Since(began), 250*time.Millisecond)

		rs[2].use(rs[2].handler)
		time.Sleep(20 * time.Second)
		assert.Empty(t, f.status("").Fleet.Processes[0].Error)
		assert.Equal(t, []string{adminapi.ProcessReachable, adminapi.ProcessUnreachable}, feedKinds(f))
	})
}

func TestFleetWithNobodyToAsk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		rs[0].down.Store(true)
		rs[1].use(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"ok": true}`) }))
		f := newFleet(t, rs, admin.Fleet{})
		status := f.status("")
		assert.Empty(t, status.Commands)
		assert.Contains(t, status.Fleet.Processes[0].Error, "cannot reach")
		assert.Contains(t, status.Fleet.Processes[1].Error, "not from an admin handler")
		assert.Contains(t, f.refusal("set", `{"name": "users", "values": {"timeout.limit": "1s"}}`, http.StatusBadGateway), rs[1].name)
	})
}

func TestRestartedProcessIsTheOneThatDiffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		f := newFleet(t, rs, admin.Fleet{})
		f.change("set", setLimit)
		f.change("unset", `{"name": "users"}`)
		f.change("set", `{"name": "users", "values": {"circuit.mode": "force_open"}}`)
		pass(11 * time.Second)
		rs[0].start(t, admin.Options{})
		rs[1].start(t, admin.Options{})
		pass(11 * time.Second) // nobody is looking

		feed := get[adminapi.Feed](f, "feed?name=users")
		assert.Equal(t, adminapi.ProcessRestarted, feed.Events[0].Kind)
		assert.ElementsMatch(t, []string{rs[0].name, rs[1].name}, feed.Events[0].Processes)
		for _, p := range f.status("").Fleet.Processes {
			if assert.Equal(t, p.Name == rs[2].name, p.Restarted.IsZero()); p.Name != rs[2].name {
				assert.Equal(t, []config.Assignment{{Scope: config.Scope{Name: "users"}, Key: "circuit.mode", Value: "force_open"}}, p.Lost)
			}
		}
		for _, p := range f.detail("users").Processes {
			assert.Equal(t, p.Process != rs[2].name, len(p.OwnSettings) > 0, p.Process)
		}
		assert.Equal(t, "force_open", get[adminapi.Settings](f, "settings?name=users").Find("circuit.mode").Value)
	})
}

func TestBadAnswerOfOneProcessHarmsNoOther(t *testing.T) {
	real := func(edit func(string) string) func(*replica) string {
		return func(r *replica) string {
			return edit(r.do(http.MethodGet, "api/v1/status?history=true", "").Body.String())
		}
	}
	replacing := func(old, with string) func(*replica) string {
		return real(func(text string) string { return strings.ReplaceAll(text, old, with) })
	}
	for name, answer := range map[string]func(*replica) string{
		"many objects":     replacing(`"commands":[`, `"commands":[`+strings.Repeat("{},", 2<<20)),
		"many numbers":     replacing(`"commands":[`, `"commands":[`+strings.Repeat("0,", 2<<20)),
		"many short lists": replacing(`"commands":[`, `"commands":[`+strings.Repeat(`{"features":[`+strings.Repeat(`"",`, 999)+`""]},`, 1000)),
		"a huge rate":      replacing(`"rate":0`, `"rate":1e308`),
		"a long rate":      replacing(`"rate":0`, `"rate":1`+strings.Repeat("0", 308)),
		"a negative rate":  replacing(`"rate":0`, `"rate":-5`),
		"a huge statistic": replacing(`"stats":{`, `"stats":{"abandoned_runs":{"value":1E+308}},"x":{`),
		"an unknown state": replacing(`"idle",`, `"asleep",`),
		"uneven graphs":    replacing(`"failed":[]`, `"failed":[1]`),
		"an odd time zone": replacing(`Z"`, `+24:00"`),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rs := newReplicas(t, 2)
				text := answer(rs[1])
				rs[1].use(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set(adminapi.InstanceHeader, "bad")
					_, _ = io.WriteString(w, text)
				}))
				call(rs[0].users, 10, nil)
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				status := newFleet(t, rs, admin.Fleet{}).status("history=true")
				runtime.ReadMemStats(&after)
				assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20))
				assert.Equal(t, 10.0, status.Summary.Rate)
				assert.Equal(t, rs[1].name, status.Fleet.Processes[0].Name)
				assert.NotEmpty(t, status.Fleet.Processes[0].Error)
			})
		})
	}
}

func TestCommandIsUnknownOnlyIfEveryProcessSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		assert.Equal(t, http.StatusNotFound, f.do(http.MethodGet, "api/v1/settings?name=rare", "").Code)
		rs[1].down.Store(true)
		for _, path := range []string{"settings?name=rare", "command?name=rare", "jobs"} {
			assert.Equal(t, http.StatusBadGateway, f.do(http.MethodGet, "api/v1/"+path, "").Code, path)
		}
	})
}

func TestLimitAndReasonsSayWhoseTheyAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		f := newFleet(t, rs, admin.Fleet{})
		assert.NotContains(t, f.detail("users").Stats, adminapi.StatLimit, "none applies")
		f.change("set", `{"name": "users", "values": {"bulkhead.limit": "9"}}`)
		assert.Equal(t, adminapi.Value{Number: 9}, f.detail("users").Stats[adminapi.StatLimit], "each has it")
		rs[1].set("users", "bulkhead.limit", "5")
		assert.Equal(t, adminapi.Value{Number: 5, Process: rs[1].name}, f.detail("users").Stats[adminapi.StatLimit])

		pass(time.Minute)
		call(rs[2].add(spec{Name: "bank"}), 30, errDown)
		rs[0].add(spec{Name: "bank"})
		reason := f.detail("bank").Stats["circuit.reason"]
		assert.Equal(t, rs[2].name, reason.Process)
		assert.True(t, reason.Time.Equal(time.Now()), reason.Time)
	})
}

func TestProcessWithTwoAddressesCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		rs[1].use(rs[0].handler)
		call(rs[0].users, 10, nil)
		f := newFleet(t, rs, admin.Fleet{})
		assert.Equal(t, uint64(10), f.status("name=users").Commands[0].Calls)
		after := f.change("set", `{"name": "users", "values": {"retry.enabled": "true"}, "seen": {"retry.enabled": "false"}}`)
		assert.Equal(t, "arrived", fates(after.Change))
		assert.Equal(t, "undone", fates(f.change("undo", idOf(after)).Change))
	})
}

func TestFleetMergesEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		f := newFleet(t, rs, admin.Fleet{})
		s := f.listen(f.serve(&http.Server{}), "name=users")
		next := func(kind string) adminapi.Event {
			for {
				if e := s.next(); e.Kind == kind {
					return e
				}
			}
		}
		next(adminapi.ProcessReachable)
		next(adminapi.ProcessReachable)
		f.change("set", `{"name": "users", "values": {"timeout.limit": "3s"}}`)
		both := []string{rs[0].name, rs[1].name}
		assert.ElementsMatch(t, both, append(next("SettingsChanged").Processes, next("SettingsChanged").Processes...))
		feed := get[adminapi.Feed](f, "feed")
		require.Len(t, feed.Events, 1)
		assert.Equal(t, both, feed.Events[0].Processes)

		rs[1].stop()
		assert.Equal(t, both[1:], next(adminapi.ProcessUnreachable).Processes)
		rs[1].start(t, admin.Options{})
		assert.Equal(t, both[1:], next(adminapi.ProcessReachable).Processes)
	})
}

func TestRequestWithAStalledBodyIsNotHeld(t *testing.T) {
	for _, request := range []string{"POST /api/v1/set", "POST /nowhere", "GET /api/v1/status"} {
		synctest.Test(t, func(t *testing.T) {
			r := newReplicas(t, 1)[0]
			conn, _ := r.listener.dial(t.Context(), "", "")
			began := time.Now()
			_, err := io.WriteString(conn, request+" HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{")
			require.NoError(t, err)
			require.NoError(t, conn.SetReadDeadline(began.Add(time.Minute)))
			answer, err := io.ReadAll(conn)
			require.NoError(t, err, "the server closes the connection")
			assert.Regexp(t, `^HTTP/1.1 (401|404|200)`, string(answer))
			assert.LessOrEqual(t, time.Since(began), 2*time.Second)
			time.Sleep(time.Second) // for the server to finish closing
		})
	}
}
