package catalog

import (
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// Describe returns both tables as the admin API sends them.
func Describe() *adminapi.Catalog {
	var c adminapi.Catalog
	for _, st := range Stats {
		if !st.isShown() {
			continue
		}
		c.Stats = append(c.Stats, adminapi.Stat{
			Key: st.Key(), Help: st.Help, Unit: st.Unit, Shared: st.Shared(), AcrossProcesses: st.AcrossProcesses,
			Title: st.Title, Note: st.Note, Tone: st.Tone, Reason: st.Reason,
		})
	}
	for kind, k := range Kinds {
		c.Kinds = append(c.Kinds, adminapi.Kind{Name: events.Kind(kind).String(), Title: k.Title, Note: k.Note, Tone: k.Tone})
	}
	return &c
}

// AddCommandValues adds the statistics that the command has for itself.
func (s *Sample) AddCommandValues(to adminapi.Values) {
	for i := range Stats {
		if st := &Stats[i]; !st.Shared() && st.isShown() {
			st.Read(s).addTo(to, st)
		}
	}
}

// GroupValues returns the statistics of the command's group. It visits every partition.
func (s *Sample) GroupValues() adminapi.Values {
	values := make(adminapi.Values)
	for i := range Stats {
		if st := &Stats[i]; st.Shared() && st.isShown() {
			st.Read(s).addTo(values, st)
		}
	}
	return values
}

// PartitionValues returns the statistics of one partition.
func (s *Sample) PartitionValues(p *command.PartitionStats) adminapi.Values {
	values := make(adminapi.Values)
	for i := range Stats {
		if st := &Stats[i]; st.OfPartition != nil && st.isShown() {
			st.OfPartition(s, p).addTo(values, st)
		}
	}
	return values
}

// addTo leaves out a zero, which is what most statistics are most of the time.
func (r Reading) addTo(values adminapi.Values, st *Stat) {
	if r.Applies && (r.Number != 0 || r.Text != "") {
		r.Partition = redact.Clip(r.Partition, maxPartition)
		values[st.Key()] = r.Value
	}
}

// maxPartition bounds a partition's name, in bytes.
const maxPartition = 256

// HitRate returns that of a cache, or nil if it has not been used.
func HitRate(hits, misses float64) *float64 {
	if hits+misses <= 0 {
		return nil
	}
	return new(adminapi.Round(hits/(hits+misses), 1e4))
}

// Buckets returns a histogram as [adminapi.Parts.Runs] has it.
func Buckets(runs *command.Histogram) (pairs []int64) {
	var counted uint64
	for bound, upTo := range runs.Cumulative() {
		if upTo > counted {
			pairs, counted = append(pairs, int64(bound), int64(upTo-counted)), upTo
		}
	}
	if longer := runs.Count() - counted; longer > 0 {
		pairs = append(pairs, 0, int64(longer))
	}
	return pairs
}

// Percentiles returns those of the runs, or nil if there is none.
func Percentiles(runs *command.Histogram) *adminapi.Latency {
	if runs.Count() == 0 {
		return nil
	}
	at := func(q float64) float64 { return adminapi.Milliseconds(runs.Quantile(q)) }
	return &adminapi.Latency{P50: at(0.5), P90: at(0.9), P99: at(0.99)}
}
