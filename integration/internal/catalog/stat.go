// Package catalog describes each statistic and each kind of event once: in
// stats.go and in kinds.go. The metrics, the log, the admin API, its page and
// the tool are all derived from those two tables.
package catalog

import (
	"math"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Sample is one command at one moment.
type Sample struct {
	command.Stats
	Settings config.Settings
}

// Stat is a row of [Stats]. It has exactly one of OfCommand, OfGroup and OfPartition.
type Stat struct {
	// Name gives the metric resilient.NAME. Rows that are series of one metric
	// have the same Name and Label, and each its own LabelValue.
	Name, Label, LabelValue string

	Help    string // of a metric with several rows, the first row's is used
	Unit    adminapi.Unit
	Counter bool // it only ever grows

	// OfCommand reads what each command has for itself.
	OfCommand func(*Sample) Reading
	// OfGroup reads what the commands of a group share.
	OfGroup func(*Sample) Reading
	// OfPartition reads one partition. AcrossPartitions gives the group's value.
	OfPartition func(*Sample, *command.PartitionStats) Reading

	AcrossPartitions, AcrossProcesses adminapi.Merge

	// These say how the page and the tool show it: see [adminapi.Stat]. One with
	// neither a title nor a note is only a metric, and is not in the admin API.
	Title, Note string
	Tone        adminapi.Tone
	Reason      bool
	// NoMetric keeps a number out of the metrics, which have it in another form.
	NoMetric bool
}

func (st *Stat) isShown() bool { return st.Title != "" || st.Note != "" }

// Reading is a statistic's value, if it applies just now.
type Reading struct {
	adminapi.Value
	Applies bool
}

type numeric interface {
	~int | ~uint8 | ~uint64 | ~float64
}

// number is a reading that always applies, unless it is too large to add up, or no number.
func number[N numeric](n N) Reading {
	f := float64(n)
	return Reading{adminapi.Value{Number: f}, math.Abs(f) < 1e18}
}

// positive is a reading for which zero means "off" or "not known yet".
func positive[N numeric](n N) Reading { return number(n).when(n > 0) }

// sentence is a reading with the unit Text, unless text is empty. Merging by Max
// keeps the one of the highest rank, such as the worst state or the latest time.
func sentence[N numeric](text string, rank N) Reading {
	return Reading{adminapi.Value{Number: float64(rank), Text: text}, text != ""}
}

// reason is a sentence that was given at some time. It explains the present while its rank is above zero.
func reason[N numeric](text string, at time.Time, rank N) Reading {
	r := sentence(text, rank)
	r.Time = at
	return r
}

func (r Reading) when(applies bool) Reading { return Reading{r.Value, r.Applies && applies} }

// Key names the statistic in the admin API.
func (st *Stat) Key() string {
	if st.Label == "" {
		return st.Name
	}
	return st.Name + "." + st.LabelValue
}

// Shared reports whether the statistic belongs to the group.
func (st *Stat) Shared() bool { return st.OfCommand == nil }

// Read returns the value for the command, or for its group if it is shared.
func (st *Stat) Read(s *Sample) Reading {
	switch {
	case st.OfCommand != nil:
		return st.OfCommand(s)
	case st.OfGroup != nil:
		return st.OfGroup(s)
	}
	merged := st.OfPartition(s, &s.Unpartitioned)
	for i := range s.Partitions {
		r := st.OfPartition(s, &s.Partitions[i])
		r.Partition = s.Partitions[i].Name
		if !merged.Applies {
			merged = r
		} else if r.Applies {
			merged.Value = st.AcrossPartitions.Apply(merged.Value, r.Value)
		}
	}
	return merged
}
