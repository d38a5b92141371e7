package command_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

// clientCall is the input of a command that is set up as the HTTP client's is.
type clientCall struct {
	do     action
	route  uint64
	traits request.Traits
}

func (c clientCall) Route() uint64          { return c.route }
func (c clientCall) Pace() string           { return "key" }
func (c clientCall) Traits() request.Traits { return c.traits }

type client struct {
	*command.Command[clientCall, int]
	reg *command.Registry
}

// newClient returns a client that has seen 200 quick calls of route 0.
func newClient(t *testing.T) client {
	reg := command.NewRegistry()
	c := client{reg: reg, Command: command.Must(command.New(reg, command.Spec[clientCall, int]{
		Name: "dep", Hedge: true,
		Run:      func(ctx context.Context, c clientCall) (int, error) { return c.do(ctx) },
		Settings: func(s *config.Settings) { s.Retry.Enabled = true },
	}))}
	for range 200 {
		command.Must(c.Execute(t.Context(), clientCall{do: within(10*ms, returns(1))}))
	}
	return c
}

func TestHistoryRacesReadsAndCutsOnlyWritesThatAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		call     clientCall
		set      []string
		from, to time.Duration
		runs     int
	}{
		"a read":                     {call: clientCall{traits: request.Read}, from: 100 * ms, to: 101 * ms, runs: 2},
		"a read that an SDK retries": {call: clientCall{traits: request.Read | request.RetriedOutside}, from: 100 * ms, to: 101 * ms, runs: 2},
		"a read of a new route":      {call: clientCall{traits: request.Read, route: 7}, from: 10 * time.Second, to: 11 * time.Second, runs: 2},
		"a read with retries off":    {call: clientCall{traits: request.Read}, set: []string{"retry.enabled", "off"}, from: 20 * time.Second, to: 20 * time.Second, runs: 1},
		"an event stream":            {call: clientCall{traits: request.Read | request.Lasting}, from: 20 * time.Second, to: 20 * time.Second, runs: 1},
		"a write":                    {from: 5 * time.Second, to: 6 * time.Second, runs: 2},
		"a write that asks to race":  {set: []string{"hedge.overdue", "all"}, from: 100 * ms, to: 101 * ms, runs: 2},
		"a write's last attempt":     {set: []string{"retry.max_attempts", "1"}, from: 20 * time.Second, to: 20 * time.Second, runs: 1},
		"a write that is spent":      {call: clientCall{traits: request.Spent}, from: 20 * time.Second, to: 20 * time.Second, runs: 1},
	} {
		bubble(t, func(t *testing.T) {
			cl := newClient(t)
			require.NoError(t, cl.reg.Set("*", pairs(c.set...)))
			c.call.do = inTurn(within(20*time.Second, returns(1)), returns(1))
			var r result
			spent := took(func() { r = cl.ExecuteResult(t.Context(), c.call) })
			require.NoError(t, r.Err, name)
			assert.Equal(t, c.runs, r.Attempts, name)
			assert.True(t, c.from <= spent && spent <= c.to, "%s took %v", name, spent)
		})
	}
}

func TestTheFirstRunOfARaceIsNeverCut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := newClient(t)
		got, err := c.Execute(t.Context(), clientCall{traits: request.Read, do: inTurn(within(time.Second, returns(7)), hangs)})
		require.NoError(t, err)
		assert.Equal(t, 7, got)
		time.Sleep(ms)
		st := c.Stats()
		assert.Equal(t, []int{0, 0}, []int{st.InFlight, st.Abandoned})
		assert.NotEmpty(t, st.Unpartitioned.Races.Reason)
	})
}

func TestAutoLimitIsTheCallersDeadlineOrHalfAnHour(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "timeout.limit", "auto")
		require.NoError(t, r.doWithin(2*time.Hour, within(time.Hour, returns(1))).Err)
		assert.Equal(t, 30*time.Minute, took(func() { require.ErrorIs(t, r.do(hangs).Err, timeout.ErrExceeded) }))
		assert.Equal(t, time.Second, took(func() { r.ExecuteResult(timeout.WithLimit(t.Context(), time.Second), hangs) }))
		assert.Equal(t, 2, r.count(events.TimedOut))
	})
}

func TestAValueBesideAnErrorKeepsWhatItWasMadeUnder(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		var kept []context.Context
		keeping := func(v int) action {
			return func(ctx context.Context) (int, error) {
				k, _ := timeout.Keep(ctx) // the command cancels it, or the test's end does
				kept = append(kept, k)
				return v, errDown
			}
		}
		r := newRig(t, spec{}, "timeout.inline", inline, "retry.enabled", "on", "retry.max_attempts", "2")
		assert.Equal(t, 500, r.do(keeping(500)).Value)
		r.do(keeping(0))
		var live []bool
		for _, k := range kept {
			live = append(live, k.Err() == nil)
		}
		assert.Equal(t, []bool{false, true, false, false}, live)
		assert.Empty(t, r.discards())
	})
}

func TestAClientsLimitIsAutoUnlessSomebodyGaveANumber(t *testing.T) {
	limitIn := func(reg *command.Registry) time.Duration {
		run := func(context.Context, clientCall) (int, error) { return 0, nil }
		return command.Must(command.New(reg, command.Spec[clientCall, int]{Name: "dep", Run: run})).Settings().Timeout.Limit
	}
	assert.Equal(t, timeout.AutoLimit, limitIn(command.NewRegistry()))
	declared := command.NewRegistry()
	require.NoError(t, declared.Declare("dep", nil))
	assert.Equal(t, timeout.AutoLimit, limitIn(declared))
	assert.Equal(t, 5*time.Second, limitIn(command.NewRegistry(command.WithDefaults(func(s *config.Settings) { s.Timeout.Limit = 5 * time.Second }))))
}

func TestALongPauseIsNoHangUnderAuto(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Quota: oneKey}, "timeout.limit", "auto")
		r.do(fails(command.Classified(retrypolicy.After(errDown, 4*time.Minute), command.Throttled)))
		assert.Zero(t, took(func() { require.ErrorIs(t, r.do(returns(1)).Err, ratelimit.ErrLimited) }))
	})
}
