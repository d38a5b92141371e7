package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

// row is a command in one process.
type row struct {
	process string
	known   *state
	*adminapi.Command
}

var acrossProcesses = func() map[string]adminapi.Merge {
	rules := make(map[string]adminapi.Merge)
	for _, st := range catalog.Stats {
		rules[st.Key()] = st.AcrossProcesses
	}
	return rules
}()

// mergeVerdict returns as much of a command as its rank and a summary need, and sorts
// the rows worst first. The health is the worst row's.
func mergeVerdict(rows []row) adminapi.Command {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.Rank(), b.Rank()) })
	c := adminapi.Command{Name: rows[0].Name, Group: rows[0].Group, Health: rows[0].Health}
	for _, r := range rows {
		c.Outcomes, c.Trouble = c.Outcomes.Add(r.Outcomes), c.Trouble.Merge(r.Trouble)
		c.Rate, c.HadErrors = c.Rate+r.Rate, c.HadErrors || r.HadErrors
	}
	c.Rate, c.ErrorRate = adminapi.Round(c.Rate, 100), adminapi.Round(c.Outcomes.ErrorRate(), 1e4)
	return c
}

// mergeCommand makes one command of its rows, which it sorts worst first. What can
// neither be added up nor compared is the worst row's.
func mergeCommand(rows []row, history, parts bool) adminapi.Command {
	c := mergeVerdict(rows)
	c.CircuitMode, c.Features, c.Spread = rows[0].CircuitMode, rows[0].Features, rows[0].Spread
	c.Recent, c.Stats = make(map[string]float64), make(adminapi.Values)
	var histories []*adminapi.History
	for _, r := range rows {
		addCommand(&c, r, len(rows) > 1)
		histories = append(histories, r.History)
	}
	if len(rows) > 1 {
		c.Spread = spread(rows)
	}
	if history {
		c.History = mergeHistories(histories)
	}
	if c.Rate > 0 {
		c.LastCall = time.Time{}
	}
	for kind, rate := range c.Recent {
		c.Recent[kind] = adminapi.Round(rate, 100)
	}
	runs := mergeRuns(rows)
	c.Latency, c.CacheHitRate = catalog.Percentiles(&runs), catalog.HitRate(c.Recent[events.CacheHit.String()], c.Recent[events.CacheMiss.String()])
	if parts {
		c.Parts = &adminapi.Parts{Runs: catalog.Buckets(&runs), Settings: rows[0].settings()}
	}
	return c
}

func addCommand(c *adminapi.Command, r row, isOneOfSeveral bool) {
	c.Circuit, c.Calls = worseCircuit(c.Circuit, r.Circuit), c.Calls+r.Calls
	if r.LastCall.After(c.LastCall) {
		c.LastCall = r.LastCall
	}
	if c.LastError == nil || r.LastError != nil && r.LastError.Time.After(c.LastError.Time) {
		c.LastError = r.LastError
	}
	for kind, rate := range r.Recent {
		c.Recent[kind] += rate
	}
	if !isOneOfSeveral {
		r.process = ""
	}
	addValues(c.Stats, r.Stats, r.process)
}

// addValues merges by the catalog. It takes the greatest value of a statistic that only a later version knows.
func addValues(sum, other adminapi.Values, process string) {
	for key, value := range other {
		rule := cmp.Or(acrossProcesses[key], adminapi.Max)
		if rule != adminapi.Sum {
			value.Process = cmp.Or(value.Process, process)
		}
		if have, ok := sum[key]; ok {
			value = rule.Apply(have, value)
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

func mergeRuns(rows []row) (runs command.Histogram) {
	counts := make(map[int64]int64)
	for _, r := range rows {
		for i := 1; r.Parts != nil && i < len(r.Parts.Runs); i += 2 {
			counts[r.Parts.Runs[i-1]] += min(max(r.Parts.Runs[i], 0), math.MaxUint32)
		}
	}
	for bound, count := range counts {
		runs = runs.Plus(time.Duration(cmp.Or(bound, int64(time.Hour))), uint64(count))
	}
	return runs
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
	s.DifferingKeys = differingKeys(rows)
	return s
}

// settings returns the row's values that are not the built-in ones.
func (r row) settings() map[string]string {
	if r.Parts == nil {
		return nil
	}
	return r.Parts.Settings
}

// differingKeys returns those on which the rows disagree, sorted.
func differingKeys(rows []row) []string {
	differ, first := make(map[string]bool), rows[0].settings()
	for _, r := range rows[1:] {
		for _, keys := range []map[string]string{first, r.settings()} {
			for key := range keys {
				if r.settings()[key] != first[key] {
					differ[key] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(differ))
}

// vote is one process's value of a key.
type vote struct {
	value string
	known *state
}

// usual returns the value that most processes have. One that has lost an override of
// the key in a restart has no vote, and a tie goes to the one that has run longest.
func usual(key string, votes []vote) string {
	counts := make(map[string]int)
	for _, v := range votes {
		if !slices.ContainsFunc(v.known.lost, func(o config.Assignment) bool { return o.Key == key && o.Value != v.value }) {
			counts[v.value]++
		}
	}
	return slices.MaxFunc(votes, func(a, b vote) int {
		return cmp.Or(cmp.Compare(counts[a.value], counts[b.value]), b.known.started().Compare(a.known.started()))
	}).value
}
