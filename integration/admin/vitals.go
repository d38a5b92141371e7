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
	"github.com/resilient/resilient/internal/setting"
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
type groupValues map[string]groupValue

type groupValue struct {
	stats               adminapi.Values
	unhealthyPartitions int
}

func (g groupValues) of(v *vitals) groupValue {
	if _, ok := g[v.Group]; !ok {
		g[v.Group] = groupValue{v.GroupValues(), v.unhealthyPartitions()}
	}
	return g[v.Group]
}

// describe also fills in v's settings, which only it needs.
func (h *handler) describe(v *vitals, groups groupValues) adminapi.Command {
	v.Settings, _ = h.reg.Settings(v.Name)
	s := &v.Settings
	verdict, group := v.verdict(), groups.of(v)
	c := adminapi.Command{
		Name: v.Name, Group: v.Group, LastCall: v.lastCall,
		Health: verdict.Health, Outcomes: verdict.Outcomes, Trouble: verdict.Trouble, HadErrors: verdict.HadErrors,
		Circuit: v.Circuit.String(), CircuitMode: string(s.Circuit.Mode), Shedding: adminapi.Round(v.Shedding, 1e4),
		Rate: adminapi.Round(v.rate(), 100), ErrorRate: adminapi.Round(v.judged.ErrorRate(), 1e4),
		InFlight: v.InFlight, Queued: v.Queued, Limit: v.Limit, Adaptive: s.Bulkhead.Enabled && s.Bulkhead.Adaptive,
		Abandoned: v.Abandoned, HedgeDelayMS: adminapi.Milliseconds(v.HedgeDelay),
		Partitions: len(v.Partitions), UnhealthyPartitions: group.unhealthyPartitions,
		Features: make([]string, 0, len(switches)), Calls: v.Calls, LastError: v.track.lastError.Load(),
		Recent: make(map[string]float64), Stats: v.CommandValues(), Latency: catalog.Percentiles(&v.runs),
	}
	maps.Copy(c.Stats, group.stats)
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
			c.Recent[kind.String()] = adminapi.Round(float64(n)/v.seconds, 100)
		}
	}
	if hits, misses := float64(v.recent[events.CacheHit]), float64(v.recent[events.CacheMiss]); hits+misses > 0 {
		c.CacheHitRate = new(adminapi.Round(hits/(hits+misses), 1e4))
	}
	return c
}

// parts needs the settings that describe has filled in.
func (v *vitals) parts() *adminapi.Parts {
	p := &adminapi.Parts{Settings: maps.Collect(setting.Changed(new(config.Default()), &v.Settings).All())}
	var counted uint64
	for bound, upTo := range v.runs.Cumulative() {
		if upTo > counted {
			p.Runs, counted = append(p.Runs, [2]int64{int64(bound), int64(upTo - counted)}), upTo
		}
	}
	if longer := v.runs.Count() - counted; longer > 0 {
		p.Runs = append(p.Runs, [2]int64{0, int64(longer)})
	}
	return p
}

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
			Name: redact.Clip(p.Name, maxPartition), Circuit: p.Circuit.State.String(), Shedding: adminapi.Round(p.Circuit.Shedding, 1e4),
			Calls: p.Circuit.Calls, Failures: p.Circuit.Failures,
			InFlight: p.Bulkhead.InFlight, Queued: p.Bulkhead.Queued, Limit: p.Bulkhead.Limit, Stats: v.PartitionValues(&p),
		}
	}
	return worst
}
