package admin_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		assert.NotEmpty(t, status.Fleet.Processes[2].Error)
		assert.Nil(t, status.Fleet.Processes[2].Summary)
		assert.Equal(t, 2, status.Commands[0].Spread.Processes)
		require.Len(t, d.Missed, 1)
		assert.Equal(t, rs[2].name, d.Missed[0].Process)

		assert.Len(t, f.change("reset", `{"name": "users"}`).Reach.Missed, 1)
		assert.LessOrEqual(t, time.Since(began), 250*time.Millisecond)

		rs[2].use(rs[2].handler)
		time.Sleep(20 * time.Second)
		assert.Empty(t, f.status("").Fleet.Processes[2].Error)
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

func TestFleetShowsRestartsAndOldReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 3)
		rs[2].downgrade()
		call(rs[0].users, 10, nil)
		rs[2].latency.Store(int64(50 * time.Millisecond))
		call(rs[2].users, 10, errDown)
		f := newFleet(t, rs, admin.Fleet{})
		status := f.status("")
		assert.False(t, status.Fleet.Processes[0].OldAPI)
		assert.True(t, status.Fleet.Processes[2].OldAPI)
		c := status.Commands[0]
		assert.Equal(t, adminapi.Failing, c.Health)
		assert.Positive(t, c.ErrorRate)
		assert.True(t, c.Spread.LatencyEstimated)
		assert.InDelta(t, 50, c.Latency.P99, 10)

		rs[1].start(t, admin.Options{})
		rs[2].start(t, admin.Options{})
		rs[2].downgrade()
		time.Sleep(11 * time.Second) // nobody is looking
		feed := get[adminapi.Feed](f, "feed?name=users")
		require.Len(t, feed.Events, 1)
		assert.Equal(t, adminapi.ProcessRestarted, feed.Events[0].Kind)
		assert.ElementsMatch(t, []string{rs[1].name, rs[2].name}, feed.Events[0].Processes)
		processes := f.status("").Fleet.Processes
		assert.Zero(t, processes[0].Restarted)
		assert.NotZero(t, processes[1].Restarted)
		assert.NotZero(t, processes[2].Restarted)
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
		assert.Len(t, after.Reach.Reached, 1)
		assert.Empty(t, after.Reach.Missed)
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
