package resilientprom_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientprom"
)

var errDown = errors.New("down")

// sleep is a Run that takes as long as its input says, or fails if that is negative.
func sleep(_ context.Context, d time.Duration) (int, error) {
	if time.Sleep(d); d < 0 {
		return 0, errDown
	}
	return 1, nil
}

type spec = command.Spec[time.Duration, int]

func add(reg *command.Registry, s spec) *command.Command[time.Duration, int] {
	s.Run = sleep
	return command.Must(command.New(reg, s))
}

func pedantic(collectors ...prometheus.Collector) *prometheus.Registry {
	r := prometheus.NewPedanticRegistry()
	r.MustRegister(collectors...)
	return r
}

func scrape(t *testing.T, g prometheus.Gatherer) string {
	families, err := g.Gather()
	require.NoError(t, err)
	var text strings.Builder
	for _, f := range families {
		command.Must(expfmt.MetricFamilyToText(&text, f))
	}
	return text.String()
}

func hasLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		assert.Contains(t, text, "\nresilient_"+line+"\n")
	}
}

func TestCountsCallsAndLatencyFromBeforeItWasMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := command.NewRegistry()
		db := add(reg, spec{Name: `d"b`})
		for _, d := range []time.Duration{time.Millisecond, 30 * time.Millisecond, 2 * time.Second, -1} {
			_, _ = db.Execute(t.Context(), d)
		}
		require.Error(t, reg.Set("nobody", nil))
		hasLines(t, scrape(t, pedantic(resilientprom.NewCollector(reg))),
			`calls_total{command="d\"b",outcome="succeeded"} 3`,
			`calls_total{command="d\"b",outcome="failed"} 1`,
			`calls_total{command="d\"b",outcome="degraded"} 0`,
			`events_total{command="d\"b",event="attempt_failed"} 1`,
			`events_total{command="d\"b",event="timed_out"} 0`,
			`run_duration_seconds_bucket{command="d\"b",le="0.001"} 2`,
			`run_duration_seconds_bucket{command="d\"b",le="0.025"} 2`,
			`run_duration_seconds_bucket{command="d\"b",le="0.05"} 3`,
			`run_duration_seconds_bucket{command="d\"b",le="+Inf"} 4`,
			`run_duration_seconds_sum{command="d\"b"} 2.031`,
			`settings_rejections_total 1`)
		assert.False(t, reg.Events().WantsFinal(), "it must add nothing to a call")

		text := scrape(t, pedantic(resilientprom.NewCollector(reg,
			resilientprom.WithBuckets(time.Hour, time.Minute, 29*time.Millisecond, 26*time.Millisecond))))
		hasLines(t, text, `run_duration_seconds_bucket{command="d\"b",le="0.03"} 3`, `run_duration_seconds_bucket{command="d\"b",le="60"} 4`)
		assert.Equal(t, 3, strings.Count(text, "_bucket{"))
	})
}

func TestWhatAGroupSharesIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := command.NewRegistry()
		metrics := pedantic(resilientprom.NewCollector(reg))
		read, write := add(reg, spec{Name: "db.read", Group: "db"}), add(reg, spec{Name: "db.write", Group: "db"})
		require.NoError(t, reg.Set("db", map[string]string{"bulkhead.limit": "2", "circuit.min_calls": "6", "circuit.failure_rate": "0.5", "ratelimit.enabled": "on", "ratelimit.rate": "500"}))
		for _, c := range []*command.Command[time.Duration, int]{read, write, write} {
			c.ExecuteAsync(t.Context(), 100*time.Millisecond)
		}
		time.Sleep(50 * time.Millisecond)
		hasLines(t, scrape(t, metrics), `bulkhead_in_flight{group="db"} 2`, `bulkhead_queued{group="db"} 1`, `bulkhead_limit{group="db"} 2`,
			`ratelimit_rate_per_second{group="db"} 500`, `command_info{command="db.write",group="db"} 1`)

		time.Sleep(time.Second)
		for range 4 {
			_, _ = read.Execute(t.Context(), -1)
		}
		text := scrape(t, metrics)
		hasLines(t, text, `circuit_state{group="db"} 2`, `circuit_transitions_total{group="db",state="open"} 1`,
			`events_total{command="db.read",event="circuit_rejected"} 1`, `events_total{command="db.write",event="circuit_rejected"} 0`)
		assert.Equal(t, 1, strings.Count(text, "\nresilient_circuit_state{"))
		assert.NotContains(t, text, "circuit_opened")
	})
}

type brokenStore struct{ cache.Store[int] }

func (brokenStore) Get(context.Context, string) (cache.Entry[int], bool, error) {
	return cache.Entry[int]{}, false, errDown
}

// everyLayer returns a registry in which each of the further layers has acted.
func everyLayer(t *testing.T) *command.Registry {
	reg, ctx := command.NewRegistry(command.AllowChaos()), t.Context()
	call := func(s spec, settings map[string]string, times int, d time.Duration) {
		c := add(reg, s)
		require.NoError(t, reg.Set(s.Name, settings))
		for range times {
			_, _ = c.Execute(ctx, d)
		}
	}
	hosts := 0
	call(spec{Name: "hedged", Hedge: true}, map[string]string{"hedge.enabled": "on", "hedge.delay": "20ms"}, 1, 30*time.Millisecond)
	call(spec{Name: "limited"}, map[string]string{"ratelimit.enabled": "on", "ratelimit.rate": "1", "ratelimit.burst": "1", "ratelimit.max_wait": "0s"}, 3, 0)
	call(spec{Name: "chaotic"}, map[string]string{"chaos.enabled": "on", "chaos.error_rate": "1"}, 2, 0)
	call(spec{Name: "throttled"}, map[string]string{"circuit.mode": "throttle"}, 200, -1)
	call(spec{Name: "quota", Classify: func(error) command.Class { return command.Throttled }}, nil, 1, -1)
	call(spec{Name: "ranked", Endpoints: []command.Endpoint[time.Duration]{{Name: "a"}}}, nil, 1, 0)
	call(spec{Name: "adaptive"}, map[string]string{"bulkhead.adaptive": "on"}, 1, 0)
	call(spec{Name: "stored", CacheStore: brokenStore{}, CacheKey: func(context.Context, time.Duration) string { return "k" }}, nil, 1, -1)
	call(spec{Name: "hosts", Partition: func(context.Context, time.Duration) string { hosts++; return fmt.Sprint("secret", hosts) }}, nil, 30, 0)
	batch := command.Must(command.NewBatch(reg, command.Spec[[]int, map[int]collapser.Result[int]]{
		Name: "batch", Run: func(context.Context, []int) (map[int]collapser.Result[int], error) { return nil, nil },
	}))
	_, _ = batch.Get(ctx, 1)
	time.Sleep(50 * time.Millisecond) // the hedge that lost
	return reg
}

func TestTheFurtherLayersAreReportedAndPassLint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := everyLayer(t)
		metrics := pedantic(resilientprom.NewCollector(reg))
		throttled, adaptive := command.Must(reg.Stats("throttled")), command.Must(reg.Stats("adaptive"))
		require.Positive(t, throttled.Shedding)
		text := scrape(t, metrics)
		hasLines(t, text,
			`events_total{command="hedged",event="hedged"} 1`, `hedge_delay_seconds{command="hedged"} 0.02`,
			`events_total{command="limited",event="rate_limited"} 2`,
			`events_total{command="chaotic",event="chaos_injected"} 2`,
			`events_total{command="stored",event="cache_store_failed"} 1`,
			`events_total{command="batch",event="batched"} 1`,
			fmt.Sprint(`events_total{command="throttled",event="circuit_throttled"} `, throttled.Count(events.CircuitThrottled)),
			fmt.Sprint(`circuit_shedding_ratio{group="throttled"} `, throttled.Shedding),
			fmt.Sprint(`bulkhead_limit{group="adaptive"} `, adaptive.Limit),
			`partitions{group="hosts",state="closed"} 30`)
		assert.NotContains(t, text, "secret")
		assert.Empty(t, command.Must(testutil.GatherAndLint(metrics)))
	})
}

func TestTheManualAndItsAlertsNameExactlyTheMetricsThatExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := func(text string) map[string]bool {
			set := make(map[string]bool)
			for _, m := range regexp.MustCompile(`\b(resilient_\w+?)(_bucket|_sum|_count)?\b`).FindAllStringSubmatch(text, -1) {
				set[m[1]] = true
			}
			return set
		}
		descs, described := make(chan *prometheus.Desc, 1000), ""
		resilientprom.NewCollector(command.NewRegistry()).Describe(descs)
		for len(descs) > 0 {
			described += (<-descs).String()
		}
		assert.Equal(t, names(described), names(string(command.Must(os.ReadFile("../../docs/telemetry.md")))))
	})
}

func TestTwoRegistriesAreScrapedWhileCommandsAreMadeAndCalled(t *testing.T) {
	metrics := pedantic()
	var wg sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		reg := command.NewRegistry(command.WithDefaults(func(s *config.Settings) { s.Timeout.Inline = true }))
		prometheus.WrapRegistererWith(prometheus.Labels{"app": name}, metrics).MustRegister(resilientprom.NewCollector(reg))
		wg.Go(func() {
			for i := range 2000 {
				assert.NoError(t, reg.Do(t.Context(), fmt.Sprint("c", i/100), func(context.Context) error { return nil }))
			}
		})
		wg.Go(func() {
			for range 10 {
				_, err := metrics.Gather()
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	hasLines(t, scrape(t, metrics), `calls_total{app="a",command="c19",outcome="succeeded"} 100`, `calls_total{app="b",command="c0",outcome="succeeded"} 100`)
}
