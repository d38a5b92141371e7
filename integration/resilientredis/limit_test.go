package resilientredis_test

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/redistest"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
)

type order struct {
	tenant, apiKey string
	cost           int
	err            error
}

// sender is one process with a limited command.
type sender struct {
	*command.Command[order, int]
	reg   *command.Registry
	store ratelimit.Store
}

const hourly = 1.0 / 3600

func newSender(t *testing.T, url string, rate float64, burst int) sender {
	s := sender{store: connect(t, url).RateLimitStore()}
	s.reg = command.NewRegistry(command.WithRateLimitStore(s.store))
	s.Command = command.Must(command.New(s.reg, command.Spec[order, int]{
		Name: "send: it", Run: func(_ context.Context, o order) (int, error) { return 0, o.err },
		Partition: func(_ context.Context, o order) string { return o.tenant },
		Quota:     func(_ context.Context, o order) string { return o.apiKey },
		Cost:      func(_ context.Context, o order) int { return max(o.cost, 1) },
		Settings: func(s *config.Settings) {
			s.Timeout.Limit, s.Bulkhead.Enabled, s.Circuit.Enabled = time.Minute, false, false
			s.RateLimit = ratelimit.Settings{Enabled: true, Rate: rate, Burst: burst, StoreTimeout: time.Minute}
		},
	}))
	return s
}

func (s sender) send(o order) error {
	_, err := s.Execute(context.Background(), o)
	return err
}

func (s sender) set(t *testing.T, key, value string) {
	require.NoError(t, s.reg.Set(s.Name(), map[string]string{key: value}))
}

// admitted makes n calls at once, by turns in each process.
func admitted(n int, o order, senders ...sender) int {
	var count atomic.Int64
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if senders[i%len(senders)].send(o) == nil {
				count.Add(1)
			}
		})
	}
	wg.Wait()
	return int(count.Load())
}

func limitHoldsAcrossProcesses(t *testing.T, url string) {
	a, b := newSender(t, url, hourly, 10), newSender(t, url, hourly, 10)
	assert.Equal(t, 10, admitted(600, order{}, a, b))
	assert.Equal(t, 3, admitted(20, order{tenant: "t{1}", cost: 3}, a, b))
	assert.Equal(t, 1, admitted(20, order{tenant: "t{1}"}, a, b), "the token that was left")
	assert.Equal(t, 10, admitted(20, order{tenant: strings.Repeat("long", 1000)}, a, b))
	assert.ErrorContains(t, a.send(order{tenant: "new", cost: 11}), "ratelimit.burst is 10")

	limited, ok := errors.AsType[*ratelimit.LimitedError](b.send(order{}))
	require.True(t, ok)
	assert.InDelta(t, 1, limited.RetryAfter().Hours(), 0.1)

	a.set(t, "ratelimit.per_process", "on")
	assert.Equal(t, 10, admitted(20, order{}, a))
	assert.Equal(t, []bool{false, true}, []bool{a.Stats().FleetLimit, b.Stats().FleetLimit})
	b.set(t, "ratelimit.rate", "100")
	b.set(t, "ratelimit.max_wait", "10s")
	assert.Equal(t, 30, admitted(30, order{}, b), "the settings are live, and calls wait for their turns")
	assert.Zero(t, a.Stats().Count(events.FleetLimitLost)+b.Stats().Count(events.FleetLimitLost))
}

func pauseReachesOtherProcesses(t *testing.T, url string) {
	a, b := newSender(t, url, 1, 1), newSender(t, url, 1, 1)
	a.set(t, "ratelimit.enabled", "off")
	b.set(t, "ratelimit.enabled", "off")
	tooMany := command.Classified(retrypolicy.After(errors.New("429"), 4*time.Minute), command.Throttled)
	require.Error(t, a.send(order{apiKey: "sk-secret", err: tooMany}))

	for _, other := range []sender{b, newSender(t, url, 1000, 1000)} {
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, other.Stats().PausedQuotas) })
		limited, ok := errors.AsType[*ratelimit.LimitedError](other.send(order{apiKey: "sk-secret"}))
		require.True(t, ok)
		assert.InDelta(t, 3.5, limited.RetryAfter().Minutes(), 0.55)
	}
	assert.NoError(t, b.send(order{apiKey: "sk-other"}))
	assert.Equal(t, 1, a.Stats().PausedQuotas)
	stored := command.Must(connect(t, url).Client().ZRange(t.Context(), "resilient:{fleet}:pauses", 0, -1).Result())
	require.Len(t, stored, 1)
	assert.NotContains(t, stored[0], "secret")

	b.ResetCircuit()
	require.Error(t, a.send(order{apiKey: "sk-later", err: tooMany}))
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, b.Stats().PausedQuotas, "it has heard from Redis since") })
	assert.NoError(t, b.send(order{apiKey: "sk-secret"}))
	assert.Error(t, a.send(order{apiKey: "sk-secret"}))
}

func TestBusyProcessesKeepToTheLimitWithFewRequests(t *testing.T) {
	t.Parallel()
	const rate, burst = 2000, 400
	server := redistest.Start(t)
	var calls, sent atomic.Int64
	var wg sync.WaitGroup
	began := time.Now()
	for i := range 4 {
		s := newSender(t, server.URL, rate, burst)
		s.set(t, "ratelimit.max_wait", []string{"0s", "20ms"}[i%2])
		wg.Go(func() {
			for ; time.Since(began) < time.Second || calls.Load() < 20_000; calls.Add(1) {
				if s.send(order{}) == nil {
					sent.Add(1)
				}
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(began).Seconds()
	assert.LessOrEqual(t, float64(sent.Load()), burst+rate*elapsed)
	assert.Greater(t, sent.Load(), int64(burst))
	requests := regexp.MustCompile(`cmdstat_evalsha:calls=(\d+)`).FindStringSubmatch(server.Do("INFO", "commandstats"))
	assert.Less(t, int64(command.Must(strconv.Atoi(requests[1]))), calls.Load()/4)
}

func TestStocksCountAgainstTheBurstUntilTheyExpire(t *testing.T) {
	store := connect(t, redistest.Start(t).URL).RateLimitStore()
	take := func(holder string, kept, wanted int, life time.Duration) ratelimit.Grant {
		time.Sleep(time.Millisecond) // in which the bucket could fill many times
		return command.Must(store.Take(t.Context(), ratelimit.Request{
			Group: "g", Rate: 1e6, Burst: 80, Holder: holder, Kept: kept, Stock: ratelimit.Demand{Tokens: wanted}, StockLife: life,
		}))
	}
	assert.Equal(t, ratelimit.Grant{Stock: 20, Level: 60, Taken: 20}, take("a", 0, 100, time.Hour))
	assert.Equal(t, ratelimit.Grant{Stock: 10, Level: 50, Taken: 30}, take("b", 0, 100, time.Hour))
	take("a", 5, 0, time.Hour)
	assert.Equal(t, 65.0, take("c", 0, 0, time.Hour).Level)
	take("a", 0, 0, time.Hour)
	take("b", 10, 0, 100*time.Millisecond)
	time.Sleep(100 * time.Millisecond)
	assert.Equal(t, 80.0, take("c", 0, 0, time.Hour).Level)
}

func TestExtremeLimitsNeitherOverflowNorFallBack(t *testing.T) {
	url := redistest.Start(t).URL
	huge, tiny := newSender(t, url, 1e30, 1<<62), newSender(t, url, 1e-30, 1)
	assert.Equal(t, 100, admitted(100, order{tenant: "huge", cost: 1000}, huge))
	assert.Equal(t, 1, admitted(100, order{tenant: "tiny"}, tiny))
	assert.Zero(t, huge.Stats().Count(events.FleetLimitLost)+tiny.Stats().Count(events.FleetLimitLost))
}

func TestProcessKeepsToItsShareWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := newSender(t, server.URL, hourly, 40)
	for range 3 {
		newSender(t, server.URL, hourly, 40)
	}
	seen := record(a.reg, events.FleetLimitLost, events.FleetLimitRestored)
	for i, outage := range []struct{ begin, end func() }{
		{server.Kill, server.Restart},
		{func() { server.Do("CLIENT", "PAUSE", "60000", "WRITE") }, func() { server.Do("CLIENT", "UNPAUSE") }},
	} {
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, 4, a.store.Status().Processes) })
		a.set(t, "ratelimit.store_timeout", "500ms")
		outage.begin()
		assert.Equal(t, 10, admitted(100, order{tenant: strconv.Itoa(i)}, a))
		assert.Equal(t, 0.25, a.Stats().FallbackShare)
		outage.end()
		eventually(t, func(c *assert.CollectT) {
			_ = a.send(order{})
			assert.Equal(c, i+1, strings.Count(seen(), "FleetLimitRestored"))
		})
		assert.Zero(t, a.Stats().FallbackShare)
	}
	assert.Regexp(t, "FleetLimitLost.*no answer within 500ms.*25% of the rate", seen())
}

func TestFallingBackNamesTheCause(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user reader on >secret ~* +@read")
	for url, cause := range map[string]string{
		server.StartReplica().URL:               "read-only replica",
		"redis://reader:secret@" + server.Addr:  "lacks a right",
		"redis://reader:hunter2@" + server.Addr: "password is wrong",
	} {
		s := newSender(t, url, hourly, 2)
		seen := record(s.reg, events.FleetLimitLost)
		assert.Equal(t, 2, admitted(5, order{}, s))
		eventually(t, func(c *assert.CollectT) { assert.Regexp(c, cause+".*knows of no other", seen()) })
	}
}

func TestEvictedBucketGrantsNoNewBurst(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "maxmemory 4mb", "maxmemory-policy volatile-ttl", "maxmemory-samples 64")
	const rate, burst = 10, 20
	a, b, cache := newSender(t, server.URL, rate, burst), newSender(t, server.URL, rate, burst), connect(t, server.URL).Client()
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, []int{2, 2}, []int{a.store.Status().Processes, b.store.Status().Processes})
	})
	var whole, ofTenant, evictions int
	began := time.Now()
	for i := 0; evictions < 30; i++ {
		whole, ofTenant = whole+admitted(10, order{}, a, b), ofTenant+admitted(10, order{tenant: "t"}, a, b)
		require.NoError(t, cache.Set(t.Context(), strconv.Itoa(i), make([]byte, 100<<10), time.Hour).Err())
		if cache.Exists(t.Context(), "resilient:limit:send%3A+it:t").Val() == 0 {
			evictions++
			time.Sleep(10 * time.Millisecond)
		}
	}
	allowed := burst + int(rate*time.Since(began).Seconds())
	for _, n := range []int{whole, ofTenant} {
		assert.GreaterOrEqual(t, n, burst)
		assert.LessOrEqual(t, n, allowed+1)
	}
	assert.Equal(t, "1", server.Do("EXISTS", "resilient:limit:send%3A+it:"), "a group's own bucket outlasts cached results")
	assert.Equal(t, "2", server.Do("ZCARD", "resilient:{fleet}:processes"))
}

func TestRedisThatHungLeavesNoDebt(t *testing.T) {
	t.Parallel()
	const rate, burst = 100, 100
	server := redistest.Start(t)
	s := newSender(t, server.URL, rate, burst)
	require.NoError(t, s.send(order{}))
	s.set(t, "ratelimit.store_timeout", "200ms")
	seen := record(s.reg, events.FleetLimitRestored)
	server.Hang(3 * time.Second)
	eventually(t, func(c *assert.CollectT) {
		admitted(5, order{}, s)
		assert.NotEmpty(c, seen())
	})
	level := command.Must(strconv.ParseFloat(server.Do("HGET", "resilient:limit:send%3A+it:", "level"), 64))
	assert.Greater(t, level, -rate/10.0)
}
