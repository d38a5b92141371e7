package adminapi

import "time"

// Catalog describes the statistics and the kinds of event, so that a client can
// show and merge ones that it has never heard of. Both lists are in the order in
// which to show them.
type Catalog struct {
	Stats []Stat `json:"stats"`
	Kinds []Kind `json:"kinds"`
}

// Stat describes one statistic.
type Stat struct {
	Key  string `json:"key"` // in Values
	Help string `json:"help"`
	Unit Unit   `json:"unit"`
	// Shared means that the value belongs to the group, so its commands all have the same.
	Shared bool `json:"shared,omitempty"`
	// AcrossProcesses makes one value from those of several processes.
	AcrossProcesses Merge `json:"across_processes"`
	// Title, if there is one, labels the value among a command's details.
	Title string `json:"title,omitempty"`
	// Note, if there is one, stands beside the command's name while the value is
	// above zero or has a text. "{}" in it stands for the value.
	Note string `json:"note,omitempty"`
	Tone Tone   `json:"tone,omitempty"`
	// Reason marks a text that says why a layer acts. It stands in the command's row
	// while its number is above zero, and is history otherwise.
	Reason bool `json:"reason,omitempty"`
}

// Kind describes one events.Kind.
type Kind struct {
	Name string `json:"name"`
	// Title, if there is one, heads the event in a feed, in place of its name.
	Title string `json:"title,omitempty"`
	// Note, if there is one, stands beside the command's name while such events
	// happen, followed by their rate.
	Note string `json:"note,omitempty"`
	Tone Tone   `json:"tone,omitempty"`
}

// Unit is written as OpenTelemetry does. Besides the constants, "{run}" is a
// number of runs, "{run}/s" is runs a second, and "" is a plain number.
type Unit string

// The units that are not a number of things.
const (
	Seconds Unit = "s"
	Share   Unit = "1"    // from 0 to 1
	Text    Unit = "text" // a sentence; it is not a metric
)

// Tone says how much attention something asks for.
type Tone string

// The tones.
const (
	Bad   Tone = "bad"
	Warn  Tone = "warn"
	Good  Tone = "good"
	Info  Tone = "info"
	Chaos Tone = "chaos"
)

// Value is one reading of a statistic.
type Value struct {
	// Number, for the unit Text, ranks it among the texts that it is merged with.
	Number float64 `json:"value"`
	Text   string  `json:"text,omitempty"`
	// Time is when a reason was given.
	Time time.Time `json:"time,omitzero"`
	// Partition and Process say where the value is from, if it is that of only one of several.
	Partition string `json:"partition,omitempty"`
	Process   string `json:"process,omitempty"`
}

// Values has a value for the Key of each statistic that applies just now, and is not zero.
type Values map[string]Value

// The keys of the statistics that the page and the tool give a column.
const (
	StatInFlight = "bulkhead.in_flight"
	StatLimit    = "bulkhead.applied_limit"
	StatShedding = "circuit.shedding"
)

// Merge is a rule that makes one value of several.
type Merge string

// The rules.
const (
	Sum Merge = "sum"
	Max Merge = "max"
	Min Merge = "min"
)

// Apply merges two values. Max and Min keep all of the value that they choose, which
// of equal ones is the later.
func (m Merge) Apply(a, b Value) Value {
	switch {
	case m == Sum:
		return Value{Number: a.Number + b.Number}
	case m == Max && b.Number > a.Number, m == Min && b.Number < a.Number, a.Number == b.Number && b.Time.After(a.Time):
		return b
	case a.Number == b.Number && a.Text == b.Text && a.Time.IsZero():
		if a.Partition != b.Partition {
			a.Partition = ""
		}
		a.Process = ""
	}
	return a
}
