package admin_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

var errHang = errors.New("hang")

// hangs takes 10 ms, or with errHang until the caller cancels.
func hangs(ctx context.Context, outcome error) (string, error) {
	if errors.Is(outcome, errHang) {
		<-ctx.Done()
		return "", ctx.Err()
	}
	time.Sleep(10 * time.Millisecond)
	return "ok", outcome
}

func TestCanceledCallsCountOnlyIfTheyWaitedInVain(t *testing.T) {
	for name, test := range map[string]struct {
		hangOfTen int
		patience  time.Duration
		want      adminapi.Health
	}{
		"all hang":                {10, 2 * time.Second, adminapi.Failing},
		"all hang, hasty callers": {10, 100 * time.Millisecond, adminapi.Failing},
		"a third hang":            {3, 2 * time.Second, adminapi.Failing},
		"a tenth hang":            {1, 2 * time.Second, adminapi.Degraded},
		"two of three lose races": {7, 15 * time.Millisecond, adminapi.Healthy},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				c := f.add(spec{Name: "a", Run: hangs, Settings: func(s *config.Settings) { s.Circuit.Enabled = false }})
				var wg sync.WaitGroup
				for i := range 1000 {
					wg.Go(func() {
						ctx, cancel := context.WithCancel(t.Context())
						defer cancel()
						time.AfterFunc(test.patience, cancel)
						_, _ = c.Execute(ctx, map[bool]error{true: errHang}[i%10 < test.hangOfTen])
					})
					pass(20 * time.Millisecond)
				}
				d := f.detail("a")
				wg.Wait()
				require.Equal(t, test.want, d.Health)
				if test.want != adminapi.Healthy {
					assert.InDelta(t, float64(test.hangOfTen)/10, d.ErrorRate, 0.02)
					assert.Equal(t, adminapi.Affected, d.Trouble.Callers)
					assert.Positive(t, d.Outcomes.GaveUp)
					assert.Positive(t, d.History.Failed[2])
				}
			})
		})
	}
}

func TestRareCallsKeepTheirHealthBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t), time.Now()
		bad, good := f.add(spec{Name: "bad"}), f.add(spec{Name: "good"})
		for range 8 {
			call(bad, 1, errDown)
			call(good, 1, nil)
			for range 30 {
				pass(time.Second)
				d := f.detail("bad")
				require.Equal(t, []any{adminapi.Failing, 1.0, errDown.Error()}, []any{d.Health, d.ErrorRate, d.Trouble.Error.Error})
				require.True(t, d.Trouble.Since.Equal(began))
				require.Equal(t, adminapi.Healthy, f.detail("good").Health)
			}
		}
		assert.WithinDuration(t, time.Now().Add(-30*time.Second), f.detail("bad").LastCall, 5*time.Second)
		for range 5 {
			call(bad, 1, nil)
			pass(30 * time.Second)
		}
		assert.Equal(t, adminapi.Healthy, f.detail("bad").Health)
	})
}

func TestTroubleKeepsItsStartThroughAShortRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "a", Settings: func(s *config.Settings) { s.Circuit.Enabled = false }})
		run := func(seconds int, outcome error) time.Time {
			began := time.Now()
			for range seconds {
				call(c, 10, outcome)
				pass(time.Second)
			}
			return began
		}
		run(62, nil)
		began := run(15*60, errDown)
		run(20, nil)
		assert.Nil(t, f.detail("a").Trouble)
		run(2, errDown)
		assert.WithinRange(t, f.detail("a").Trouble.Since, began.Add(-5*time.Second), began)
		run(60, nil)
		began = run(2, errDown)
		assert.WithinRange(t, f.detail("a").Trouble.Since, began.Add(-5*time.Second), began)
	})
}

func TestOutageBehindAFallbackIsDegradedAndComesAfterCallersWhoSuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		call(f.add(spec{Name: "a covered", Fallback: fallback.Value[error]("spare")}), 100, errDown)
		some := f.add(spec{Name: "b some fail"})
		call(some, 95, nil)
		call(some, 5, errDown)
		s := f.status("")
		require.Equal(t, []string{"b some fail", "a covered"}, names(s))
		covered := s.Commands[1]
		assert.Equal(t, []any{"open", adminapi.Degraded, adminapi.Covered}, []any{covered.Circuit, covered.Health, covered.Trouble.Callers})
	})
}

func TestOldErrorIsNotTheCauseOfNewTrouble(t *testing.T) {
	for _, values := range []map[string]string{
		{"ratelimit.enabled": "on", "ratelimit.burst": "1"},
		{"circuit.mode": "force_open"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			c := f.add(spec{Name: "a"})
			call(c, 1, errDown)
			call(c, 200, nil)
			pass(time.Minute)
			require.NoError(t, f.reg.Set("a", values))
			call(c, 50, nil)
			d := f.detail("a")
			require.Equal(t, adminapi.Failing, d.Health)
			assert.Nil(t, d.Trouble.Error)
			assert.NotNil(t, d.LastError)
		})
	}
}

func TestForcedOpenPartitionsFailBeforeAnyCallIsRejected(t *testing.T) {
	f := newFixture(t)
	call(f.add(spec{Name: "a", Partition: func(context.Context, error) string { return "host" }}), 10, nil)
	require.NoError(t, f.reg.Set("a", map[string]string{"circuit.mode": "force_open"}))
	d := f.detail("a")
	assert.Equal(t, []any{adminapi.Failing, adminapi.Affected}, []any{d.Health, d.Trouble.Callers})
}

func TestTroubleOfProcessesMerges(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	early := &adminapi.Trouble{Since: at(1), Callers: adminapi.Covered, Error: &adminapi.LastError{Time: at(9)}}
	grave := &adminapi.Trouble{Since: at(2), Callers: adminapi.Affected, Error: &adminapi.LastError{Time: at(3)}}
	want := &adminapi.Trouble{Since: at(2), Callers: adminapi.Affected, Error: early.Error}
	assert.Equal(t, want, early.Merge(grave))
	assert.Equal(t, want, grave.Merge(early))
	assert.Equal(t, early, (*adminapi.Trouble)(nil).Merge(early).Merge(nil))
}

func TestErrorsDateFromWhenCallersBeganToGetThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "a", Fallback: fallback.Value[error]("spare"), Settings: func(s *config.Settings) { s.Circuit.Enabled = false }})
		fail := func(seconds int) {
			for range seconds {
				call(c, 10, errDown)
				pass(time.Second)
			}
		}
		fail(120)
		require.NoError(t, c.Disable(config.Fallback))
		noticed := time.Now()
		fail(60)
		trouble := f.detail("a").Trouble
		assert.Equal(t, adminapi.Affected, trouble.Callers)
		assert.WithinRange(t, trouble.Since, noticed.Add(-5*time.Second), noticed)
	})
}

func TestErrorFromEarlyInATroubleIsItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "a", Settings: func(s *config.Settings) { s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst = true, 1, 1 }})
		for second := range 60 {
			call(c, 10, map[bool]error{true: errDown}[second == 3])
			pass(time.Second)
		}
		require.NotNil(t, f.detail("a").Trouble.Error)
	})
}

func TestOneOfTwoEndpointsIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		call(f.add(spec{Name: "a", Endpoints: []command.Endpoint[error]{{Name: "eu"}, {Name: "us", Rank: 1}}, Run: func(ctx context.Context, _ error) (string, error) {
			return "ok", map[string]error{"eu": errDown}[command.EndpointOf(ctx)]
		}}), 200, nil)
		d := f.detail("a")
		assert.Equal(t, []any{adminapi.Degraded, "1 of 2 endpoints unhealthy"}, []any{d.Health, d.Stats["partitions.unhealthy"].Text})
	})
}
