package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/catalog"
	"github.com/resilient/resilient/internal/redact"
	"github.com/resilient/resilient/internal/setting"
)

// vitals has a command's statistics now, and how they have changed recently.
type vitals struct {
	catalog.Sample
	track    *track
	since    baseline
	recent   counts
	seconds  float64 // that recent spans
	troubled bool    // it has had errors within the history
}

// examine fills v, which is large enough to be worth reusing.
func (h *handler) examine(v *vitals, name string, now time.Time) {
	v.track = h.history.track(name)
	v.since, v.troubled = v.track.past()
	v.Stats, _ = h.reg.Stats(name) // a name is never removed
	v.recent = countsSince(&v.Stats, &v.since.counts)
	v.seconds = max(now.Sub(v.since.at), time.Second).Seconds()
}

func (v *vitals) errors() float64 {
	return float64(v.recent[events.CallDegraded]) + float64(v.recent[events.CallFailed])
}

func (v *vitals) calls() float64 {
	return v.errors() + float64(v.recent[events.CallSucceeded]) + float64(v.recent[events.CallCanceled])
}

func share(part, whole float64) float64 { return part / max(whole, 1) }

func (v *vitals) unhealthyPartitions() (n int) {
	for _, p := range v.Partitions {
		if p.Circuit.State != circuit.Closed || p.Circuit.Shedding > 0 {
			n++
		}
	}
	return n
}

var worstFirst = []adminapi.Health{adminapi.Failing, adminapi.Degraded, adminapi.Healthy, adminapi.Idle}

func (v *vitals) health() adminapi.Health {
	errorRate := share(v.errors(), v.calls())
	// Retries and cache misses can hide failures from callers, but not from the operator.
	hidden := share(float64(v.recent[events.AttemptFailed])+float64(v.recent[events.CacheStoreFailed]), v.calls())
	stuck := v.Abandoned > 0 && v.calls() == 0
	switch {
	case errorRate >= 0.25, v.Circuit == circuit.Open && len(v.Partitions) == 0:
		return adminapi.Failing
	case errorRate >= 0.01, hidden >= 0.1, stuck, v.Circuit != circuit.Closed, v.Shedding > 0:
		return adminapi.Degraded
	case v.calls() > 0, v.InFlight > 0:
		return adminapi.Healthy
	}
	return adminapi.Idle
}

// rank orders commands, the worst lowest. It is coarse, so that rows keep their
// places while their figures wobble.
func (v *vitals) rank() int {
	rank := slices.Index(worstFirst, v.health())*100 - 2*int(share(v.errors(), v.calls())*4+0.5)
	if v.troubled {
		rank--
	}
	return rank
}

var switches = func() (keys []*setting.Key) {
	for _, f := range setting.Features() {
		keys = append(keys, command.Must(setting.Lookup(setting.Switch(f))))
	}
	return keys
}()

// groupValues keeps the statistics of each group during one request, so that its
// partitions are merged once, however many commands it has.
type groupValues map[string]adminapi.Values

func (g groupValues) withOwn(s *catalog.Sample) adminapi.Values {
	if g[s.Group] == nil {
		g[s.Group] = s.GroupValues()
	}
	all := maps.Clone(g[s.Group])
	maps.Copy(all, s.CommandValues())
	return all
}

// describe also fills in v's settings, which only it needs.
func (h *handler) describe(v *vitals, groups groupValues) adminapi.Command {
	v.Settings, _ = h.reg.Settings(v.Name)
	s := &v.Settings
	c := adminapi.Command{
		Name: v.Name, Group: v.Group, Health: v.health(),
		Circuit: v.Circuit.String(), CircuitMode: string(s.Circuit.Mode), Shedding: rounded(v.Shedding, 1e4),
		Rate: rounded(v.calls()/v.seconds, 100), ErrorRate: rounded(share(v.errors(), v.calls()), 1e4),
		InFlight: v.InFlight, Queued: v.Queued, Limit: v.Limit, Adaptive: s.Bulkhead.Enabled && s.Bulkhead.Adaptive,
		Abandoned: v.Abandoned, HedgeDelayMS: milliseconds(v.HedgeDelay),
		Partitions: len(v.Partitions), UnhealthyPartitions: v.unhealthyPartitions(),
		Features: make([]string, 0, len(switches)), Calls: v.Calls, LastError: v.track.lastError.Load(),
		Recent: make(map[string]float64), Stats: groups.withOwn(&v.Sample),
	}
	if !s.Circuit.Enabled && s.Circuit.Mode != circuit.ForceOpen {
		c.CircuitMode = "off"
	}
	for i, f := range setting.Features() {
		if switches[i].Format(s) == "true" {
			c.Features = append(c.Features, f)
		}
	}
	for kind := range events.NumKinds {
		if n := v.recent[kind]; n > 0 {
			c.Recent[kind.String()] = rounded(float64(n)/v.seconds, 100)
		}
	}
	if runs := v.Latency.Since(&v.since.latency); runs.Count() > 0 {
		c.Latency = &adminapi.Latency{
			P50: milliseconds(runs.Quantile(0.5)), P90: milliseconds(runs.Quantile(0.9)), P99: milliseconds(runs.Quantile(0.99)),
		}
	}
	if hits, misses := float64(v.recent[events.CacheHit]), float64(v.recent[events.CacheMiss]); hits+misses > 0 {
		c.CacheHitRate = new(rounded(hits/(hits+misses), 1e4))
	}
	return c
}

func (v *vitals) worstPartitions() []adminapi.Partition {
	const most = 50
	failures := func(p command.PartitionStats) float64 {
		return share(float64(p.Circuit.Failures), float64(p.Circuit.Calls))
	}
	slices.SortStableFunc(v.Partitions, func(a, b command.PartitionStats) int {
		return cmp.Or(cmp.Compare(b.Circuit.State, a.Circuit.State), cmp.Compare(b.Circuit.Shedding, a.Circuit.Shedding), cmp.Compare(failures(b), failures(a)))
	})
	worst := make([]adminapi.Partition, min(len(v.Partitions), most))
	for i := range worst {
		p := v.Partitions[i]
		worst[i] = adminapi.Partition{
			Name: redact.Clip(p.Name, maxPartition), Circuit: p.Circuit.State.String(), Shedding: rounded(p.Circuit.Shedding, 1e4),
			Calls: p.Circuit.Calls, Failures: p.Circuit.Failures,
			InFlight: p.Bulkhead.InFlight, Queued: p.Bulkhead.Queued, Limit: p.Bulkhead.Limit, Stats: v.PartitionValues(&p),
		}
	}
	return worst
}
