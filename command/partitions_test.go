package command_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
)

// byHost returns a command that is partitioned by host, and a way to call it.
func byHost(t *testing.T, s spec, settings ...string) (*rig, func(host int, a action) error) {
	type key struct{}
	s.Partition = func(ctx context.Context, _ action) string { return strconv.Itoa(ctx.Value(key{}).(int)) }
	r := newRig(t, s, settings...)
	return r, func(host int, a action) error {
		return r.ExecuteResult(context.WithValue(t.Context(), key{}, host), a).Err
	}
}

func TestHostsThatFailedEarlierDoNotKeepOthersFromOpening(t *testing.T) {
	for _, ago := range []time.Duration{0, 10 * time.Minute, 30 * 24 * time.Hour} {
		bubble(t, func(t *testing.T) {
			r, call := byHost(t, spec{}, "timeout.inline", "on")
			for host := range 990 {
				for range 20 {
					_ = call(host, fails(errDown))
				}
			}
			time.Sleep(ago)
			r.runs.Store(0)
			for i := range 2000 {
				_ = call(1000+i%20, fails(errDown))
			}
			assert.LessOrEqual(t, r.runs.Load(), int64(20*20), ago)
		})
	}
}

func TestIdlePartitionsAgeOut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, call := byHost(t, spec{}, "circuit.min_calls", "1")
		_, _ = call(1, fails(errDown)), call(2, returns(1))
		require.NotEqual(t, circuit.Closed, r.Stats().Circuit)
		time.Sleep(time.Hour + time.Second)
		assert.Empty(t, r.Stats().Partitions)
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestDroppingAPartitionDoesNotRefillItsRateLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, call := byHost(t, spec{}, "ratelimit.enabled", "on", "ratelimit.rate", "0.0166", "ratelimit.burst", "1", "timeout.inline", "on")
		for round := range 3 {
			for tenant := range 1001 {
				err := call(tenant, returns(1))
				require.Equal(t, round > 0, err != nil)
			}
		}
		assert.EqualValues(t, 1001, r.runs.Load())
		time.Sleep(61 * time.Second)
		assert.NoError(t, call(0, returns(1)))
	})
}

func TestTenantsInTheOverflowPartitionKeepTheirOwnRateLimits(t *testing.T) {
	bubble(t, func(t *testing.T) {
		_, call := byHost(t, spec{}, "ratelimit.enabled", "on", "ratelimit.rate", "0.01", "ratelimit.burst", "1", "partitions.max", "1")
		go call(0, within(time.Second, returns(1))) //nolint:errcheck // it only keeps the one place busy
		time.Sleep(ms)
		assert.NoError(t, call(1, returns(1)))
		assert.NoError(t, call(2, returns(1)))
		time.Sleep(2 * time.Second)
		assert.ErrorIs(t, call(1, returns(1)), ratelimit.ErrLimited, "now in a partition of its own")
	})
}

func TestOnlyRunsSpendTokens(t *testing.T) {
	limited := []string{"ratelimit.enabled", "on", "ratelimit.rate", "0.0001", "ratelimit.burst", "100"}
	bubble(t, func(t *testing.T) {
		r := hedging(t, spec{}, append(limited, "retry.budget", "0.0001", "retry.budget_floor", "0")...)
		r.repeat(100, within(20*ms, returns(1)))
		assert.Zero(t, r.count(events.RateLimited), "a hedge that the budget denies")
		assert.Zero(t, r.count(events.Hedged))

		r = newRig(t, spec{}, append(limited, "bulkhead.limit", "1", "bulkhead.queue", "0")...)
		busy, _ := r.start(within(time.Second, returns(1)))
		r.repeat(200, returns(1))
		<-busy
		r.repeat(99, returns(1))
		assert.Zero(t, r.count(events.RateLimited), "a call that the bulkhead rejects")
		assert.True(t, command.NotRun(r.do(returns(1)).Err))
	})
}

func TestCallCostsWhatTheSpecSays(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Cost: func(context.Context, action) int { return 4 }},
			"ratelimit.enabled", "on", "ratelimit.rate", "2", "ratelimit.burst", "10")
		r.repeat(2, returns(1))
		var limited *ratelimit.LimitedError
		require.ErrorAs(t, r.do(returns(1)).Err, &limited)
		assert.Equal(t, time.Second, limited.RetryAfter())
	})
}

func TestStatsReaderReadsAGroupsPartitionsOnce(t *testing.T) {
	reg := command.NewRegistry()
	for i, name := range []string{"a", "b"} {
		c := command.Must(command.New(reg, command.Spec[string, int]{
			Name: name, Group: "hosts", Run: func(context.Context, string) (int, error) { return 0, nil },
			Partition: func(_ context.Context, host string) string { return host },
		}))
		for range i + 1 {
			command.Must(c.Execute(t.Context(), name))
		}
	}
	reader := reg.StatsReader()
	a, b := command.Must(reader.Stats("a")), command.Must(reader.Stats("b"))
	assert.Equal(t, command.Must(reg.Stats("a")), a)
	assert.Equal(t, command.Must(reg.Stats("b")), b)
	assert.Same(t, &a.Partitions[0], &b.Partitions[0])
	_, err := reader.Stats("c")
	assert.ErrorIs(t, err, command.ErrUnknownName)
}
