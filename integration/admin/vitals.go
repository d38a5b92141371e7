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
	past
	track   *track
	mode    circuit.Mode // read only while the circuit is not closed
	recent  counts
	runs    command.Histogram // the recent ones
	lately  adminapi.Outcomes // of the recent calls
	seconds float64           // that "recent" spans

	// The calls by which health is judged, the start of their period, and the end
	// of the last step with a call if none is recent.
	judged               adminapi.Outcomes
	judgedFrom, lastCall time.Time
}

// examine fills v, which is large enough to be worth reusing.
func (h *history) examine(v *vitals, name string, now time.Time) {
	v.track = h.track(name)
	v.past = v.track.past()
	v.Stats, _ = h.reg.Stats(name) // a name is never removed
	v.mode = circuit.Auto
	if v.Circuit != circuit.Closed {
		s, _ := h.reg.Settings(name)
		v.mode = s.Circuit.Mode
	}
	v.recent, v.runs = countsSince(&v.Stats, &v.since.counts), v.Latency.Since(&v.since.latency)
	v.lately = outcomes(&v.recent, &v.runs)
	v.seconds = max(now.Sub(v.since.at), time.Second).Seconds()

	v.judged, v.judgedFrom, v.lastCall = v.lately, v.since.at, time.Time{}
	if v.lately.Calls() >= enoughCalls {
		return
	}
	earlier, first, last := v.track.callsBefore(v.step, enoughCalls-v.lately.Calls())
	if earlier.Calls() > 0 {
		v.judged, v.judgedFrom = v.lately.Add(earlier), h.end(first-1)
		if v.lately.Calls() == 0 {
			v.lastCall = h.end(last)
		}
	}
}

// rate returns the recent calls a second.
func (v *vitals) rate() float64 { return float64(v.lately.Calls()) / v.seconds }

func (v *vitals) unhealthyPartitions() (n int) {
	for _, p := range v.Partitions {
		if p.Circuit.State != circuit.Closed || p.Circuit.Shedding > 0 {
			n++
		}
	}
	return n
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
	verdict := v.verdict()
	c := adminapi.Command{
		Name: v.Name, Group: v.Group, LastCall: v.lastCall,
		Health: verdict.Health, Outcomes: verdict.Outcomes, Trouble: verdict.Trouble, HadErrors: verdict.HadErrors,
		Circuit: v.Circuit.String(), CircuitMode: string(s.Circuit.Mode), Shedding: rounded(v.Shedding, 1e4),
		Rate: rounded(v.rate(), 100), ErrorRate: rounded(v.judged.ErrorRate(), 1e4),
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
	if runs := &v.runs; runs.Count() > 0 {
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
