package catalog

import (
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Describe returns both tables as the admin API sends them.
func Describe() *adminapi.Catalog {
	var c adminapi.Catalog
	for _, st := range Stats {
		c.Stats = append(c.Stats, adminapi.Stat{
			Key: st.Key(), Help: st.Help, Unit: st.Unit, Shared: st.Shared(), AcrossProcesses: st.AcrossProcesses,
			Title: st.Title, Note: st.Note, Tone: st.Tone,
		})
	}
	for kind, k := range Kinds {
		c.Kinds = append(c.Kinds, adminapi.Kind{Name: events.Kind(kind).String(), Title: k.Title, Note: k.Note, Tone: k.Tone})
	}
	return &c
}

// CommandValues returns the statistics that the command has for itself.
func (s *Sample) CommandValues() adminapi.Values {
	return values(func(st *Stat) Reading {
		if st.Shared() {
			return Reading{}
		}
		return st.Read(s)
	})
}

// GroupValues returns the statistics of the command's group. It visits every partition.
func (s *Sample) GroupValues() adminapi.Values {
	return values(func(st *Stat) Reading {
		if !st.Shared() {
			return Reading{}
		}
		return st.Read(s)
	})
}

// PartitionValues returns the statistics of one partition.
func (s *Sample) PartitionValues(p *command.PartitionStats) adminapi.Values {
	return values(func(st *Stat) Reading {
		if st.OfPartition == nil {
			return Reading{}
		}
		return st.OfPartition(s, p)
	})
}

func values(read func(*Stat) Reading) adminapi.Values {
	all := make(adminapi.Values)
	for i := range Stats {
		if r := read(&Stats[i]); r.Applies {
			all[Stats[i].Key()] = r.Value
		}
	}
	return all
}

// Percentiles returns those of the runs, or nil if there is none.
func Percentiles(runs *command.Histogram) *adminapi.Latency {
	if runs.Count() == 0 {
		return nil
	}
	at := func(q float64) float64 { return adminapi.Milliseconds(runs.Quantile(q)) }
	return &adminapi.Latency{P50: at(0.5), P90: at(0.9), P99: at(0.99)}
}
