package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

// row is a command in one process.
type row struct {
	process string
	*adminapi.Command
}

var acrossProcesses = func() map[string]adminapi.Merge {
	rules := make(map[string]adminapi.Merge)
	for _, st := range catalog.Stats {
		rules[st.Key()] = st.AcrossProcesses
	}
	return rules
}()

// mergeCommand makes one command of its rows, which it sorts worst first. What can
// neither be added up nor compared, such as the health, is the worst row's.
func mergeCommand(rows []row) adminapi.Command {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.Rank(), b.Rank()) })
	worst := rows[0]
	c := adminapi.Command{
		Name: worst.Name, Group: worst.Group, Health: worst.Health,
		Circuit: worst.Circuit, CircuitMode: worst.CircuitMode, Features: worst.Features,
		Recent: make(map[string]float64), Stats: make(adminapi.Values), Spread: spread(rows),
	}
	histories := make([]*adminapi.History, len(rows))
	for i, r := range rows {
		addCommand(&c, r.Command)
		histories[i] = r.History
	}
	c.History = mergeHistories(histories)
	c.Latency, c.Spread.LatencyEstimated = mergeLatency(rows)
	c.Rate, c.ErrorRate = adminapi.Round(c.Rate, 100), adminapi.Round(c.Outcomes.ErrorRate(), 1e4)
	if c.Rate > 0 {
		c.LastCall = time.Time{}
	}
	for kind, rate := range c.Recent {
		c.Recent[kind] = adminapi.Round(rate, 100)
	}
	if hits, misses := c.Recent[events.CacheHit.String()], c.Recent[events.CacheMiss.String()]; hits+misses > 0 {
		c.CacheHitRate = new(adminapi.Round(hits/(hits+misses), 1e4))
	}
	return c
}

func addCommand(c, other *adminapi.Command) {
	c.Outcomes, c.Trouble = c.Outcomes.Add(other.Outcomes), c.Trouble.Merge(other.Trouble)
	c.HadErrors, c.Adaptive = c.HadErrors || other.HadErrors, c.Adaptive || other.Adaptive
	c.Circuit, c.Shedding = worseCircuit(c.Circuit, other.Circuit), max(c.Shedding, other.Shedding)
	c.HedgeDelayMS = max(c.HedgeDelayMS, other.HedgeDelayMS)
	// Replicas mostly call the same partitions.
	c.Partitions, c.UnhealthyPartitions = max(c.Partitions, other.Partitions), max(c.UnhealthyPartitions, other.UnhealthyPartitions)
	c.Rate += other.Rate
	c.Calls += other.Calls
	c.InFlight += other.InFlight
	c.Queued += other.Queued
	c.Limit += other.Limit
	c.Abandoned += other.Abandoned
	if other.LastCall.After(c.LastCall) {
		c.LastCall = other.LastCall
	}
	if c.LastError == nil || other.LastError != nil && other.LastError.Time.After(c.LastError.Time) {
		c.LastError = other.LastError
	}
	for kind, rate := range other.Recent {
		c.Recent[kind] += rate
	}
	addValues(c.Stats, other.Stats)
}

// addValues takes the greatest value of a statistic that only a later release knows.
func addValues(sum, other adminapi.Values) {
	for key, value := range other {
		if have, ok := sum[key]; ok {
			value = cmp.Or(acrossProcesses[key], adminapi.Max).Apply(have, value)
		}
		sum[key] = value
	}
}

func circuitRank(state string) int {
	return slices.Index([]string{"closed", "half-open", "open"}, state)
}

func worseCircuit(a, b string) string {
	if circuitRank(b) > circuitRank(a) {
		return b
	}
	return a
}

// mergeLatency takes percentiles from the merged histograms. A row that has only
// percentiles can do no more than raise them, and makes them an estimate.
func mergeLatency(rows []row) (merged *adminapi.Latency, estimated bool) {
	counts := make(map[int64]int64)
	for _, r := range rows {
		if r.Parts != nil {
			for _, bucket := range r.Parts.Runs {
				counts[bucket[0]] += max(bucket[1], 0)
			}
		}
	}
	var runs command.Histogram
	for bound, count := range counts {
		runs = runs.Plus(time.Duration(cmp.Or(bound, int64(time.Hour))), uint64(count))
	}
	merged = catalog.Percentiles(&runs)
	for _, r := range rows {
		if r.Parts == nil && r.Latency != nil {
			have := cmp.Or(merged, r.Latency)
			merged = &adminapi.Latency{P50: max(have.P50, r.Latency.P50), P90: max(have.P90, r.Latency.P90), P99: max(have.P99, r.Latency.P99)}
			estimated = len(rows) > 1
		}
	}
	return merged, estimated
}

// spread needs rows that are sorted worst first.
func spread(rows []row) *adminapi.Spread {
	const mostNamed = 5
	s := &adminapi.Spread{Processes: len(rows), Health: make(map[adminapi.Health]int)}
	for _, r := range rows {
		s.Health[r.Health]++
	}
	if worst := s.Health[rows[0].Health]; worst < len(rows) {
		for _, r := range rows[:min(worst, mostNamed)] {
			s.Worst = append(s.Worst, r.process)
		}
	}
	s.DifferingKeys = slices.Sorted(maps.Keys(usualValues(rows)))
	return s
}

// usualValues returns the most common value of each key on which the rows disagree.
// The built-in value is "", and wins a tie.
func usualValues(rows []row) map[string]string {
	counts, compared := make(map[string]map[string]int), 0
	for _, r := range rows {
		if r.Parts == nil {
			continue
		}
		compared++
		for key, value := range r.Parts.Settings {
			if counts[key] == nil {
				counts[key] = make(map[string]int)
			}
			counts[key][value]++
		}
	}
	usual := make(map[string]string)
	for key, values := range counts {
		builtIn := compared
		for _, n := range values {
			builtIn -= n
		}
		if builtIn > 0 {
			values[""] = builtIn
		}
		if len(values) > 1 {
			usual[key] = slices.MaxFunc(slices.Sorted(maps.Keys(values)), func(a, b string) int { return cmp.Compare(values[a], values[b]) })
		}
	}
	return usual
}
