package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
	"github.com/resilient/resilient/internal/redact"
)

// vitals has a command's statistics now, and how they have changed recently.
type vitals struct {
	catalog.Sample
	past
	reader  *command.StatsReader // for one pass over the commands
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
	v.Stats, _ = v.reader.Stats(name) // a name is never removed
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

// switches has the key of each of the features.
var features, switches = func() (features []config.Feature, keys []*config.Key) {
	for _, f := range config.Features() {
		features, keys = append(features, f), append(keys, command.Must(config.LookupKey(f.Key())))
	}
	return features, keys
}()

// groupValues keeps the statistics of each group that has partitions during one
// request, so that those are merged once, however many commands it has.
type groupValues map[string]adminapi.Values

// of returns the command's statistics and its group's.
func (g groupValues) of(v *vitals) adminapi.Values {
	values := maps.Clone(g[v.Group])
	if values == nil {
		values = v.GroupValues()
		if len(v.Partitions) > 0 {
			g[v.Group] = maps.Clone(values)
		}
	}
	v.AddCommandValues(values)
	return values
}

// describe also fills in v's settings, which only it needs.
func (p *process) describe(v *vitals, groups groupValues, parts bool) adminapi.Command {
	v.Settings, _ = p.reg.Settings(v.Name)
	s, c := &v.Settings, v.verdict()
	c.Group, c.LastCall, c.Calls, c.LastError = v.Group, v.lastCall, v.Calls, v.track.lastError.Load()
	c.Circuit, c.CircuitMode = v.Circuit.String(), string(s.Circuit.Mode)
	c.Rate, c.ErrorRate = adminapi.Round(c.Rate, 100), adminapi.Round(v.judged.ErrorRate(), 1e4)
	c.Stats, c.Latency = groups.of(v), catalog.Percentiles(&v.runs)
	if !s.Circuit.Enabled && s.Circuit.Mode != circuit.ForceOpen {
		c.CircuitMode = "off"
	}
	c.Features, c.Recent = make([]string, 0, len(features)), make(map[string]float64)
	for i, f := range features {
		if switches[i].Format(s) == "true" {
			c.Features = append(c.Features, string(f))
		}
	}
	for kind := range events.NumKinds {
		if n := v.recent[kind]; n > 0 {
			c.Recent[kind.String()] = adminapi.Round(float64(n)/v.seconds, 100)
		}
	}
	c.CacheHitRate = catalog.HitRate(float64(v.recent[events.CacheHit]), float64(v.recent[events.CacheMiss]))
	if parts {
		c.Parts = &adminapi.Parts{Runs: catalog.Buckets(&v.runs), Settings: maps.Collect(config.Changed(&builtIn, s).All())}
	}
	return c
}

var builtIn = config.Default()

// worstPartitions reorders v.Partitions, so v's reader must not be used again.
func (v *vitals) worstPartitions() []adminapi.Partition {
	failures := func(p command.PartitionStats) float64 {
		return share(float64(p.Circuit.Failures), float64(p.Circuit.Calls))
	}
	slices.SortStableFunc(v.Partitions, func(a, b command.PartitionStats) int {
		return cmp.Or(cmp.Compare(b.Circuit.State, a.Circuit.State), cmp.Compare(b.Circuit.Shedding, a.Circuit.Shedding), cmp.Compare(failures(b), failures(a)))
	})
	worst := make([]adminapi.Partition, min(len(v.Partitions), adminapi.MaxPartitions))
	for i := range worst {
		p := v.Partitions[i]
		worst[i] = adminapi.Partition{
			Name: redact.Clip(p.Name, maxPartition), Circuit: p.Circuit.State.String(),
			Calls: p.Circuit.Calls, Failures: p.Circuit.Failures, Stats: v.PartitionValues(&p),
		}
	}
	return worst
}
