package adminapi

import "time"

// Status is the registry at one moment.
type Status struct {
	Time        time.Time `json:"time"`
	Started     time.Time `json:"started,omitzero"` // when the handler was made; a new time means a restart
	AllowsChaos bool      `json:"allows_chaos"`
	Summary     Summary   `json:"summary"`            // of all commands, whatever the filter
	Matched     int       `json:"matched"`            // by the filter, before offset and limit
	Commands    []Command `json:"commands"`           // worst first
	Names       []string  `json:"names,omitempty"`    // on request: of all that matched, worst first
	Catalog     *Catalog  `json:"catalog,omitempty"`  // on request
	HasJobs     bool      `json:"has_jobs,omitempty"` // the paths of jobs have something to show
	Fleet       Fleet     `json:"fleet"`
}

// Command is one command at one moment. "Recent" is the last 5 to 10 seconds.
// Shares run from 0 to 1.
type Command struct {
	Name   string `json:"name"`
	Group  string `json:"group"`
	Health Health `json:"health"`
	// Outcomes has the calls by which Health was judged: the recent ones, and if
	// those are few, the last ones before them.
	Outcomes Outcomes `json:"outcomes"`
	// Trouble is nil unless the command is failing or degraded.
	Trouble *Trouble `json:"trouble,omitempty"`
	// HadErrors is true if any call of the history had an error.
	HadErrors bool `json:"had_errors,omitempty"`
	// LastCall, if no call is recent, is the end of the last step that had one.
	LastCall time.Time `json:"last_call,omitzero"`

	Circuit     string `json:"circuit"`      // closed, half-open or open: the worst partition's
	CircuitMode string `json:"circuit_mode"` // circuit.mode, or "off"

	Rate      float64 `json:"rate"`       // recent calls a second
	ErrorRate float64 `json:"error_rate"` // that of Outcomes
	// Latency is of recent runs; nil if there was none.
	Latency *Latency `json:"latency,omitempty"`
	// CacheHitRate is of recent look-ups; nil if there was none.
	CacheHitRate *float64 `json:"cache_hit_rate,omitempty"`
	// Recent has, by the name of its events.Kind, how often a second each thing
	// has recently happened. What has not is left out.
	Recent map[string]float64 `json:"recent,omitempty"`

	// Stats has its own statistics and its group's, which the [Catalog] describes.
	Stats Values `json:"stats"`

	Features  []string   `json:"features"` // those whose "enabled" key is true
	Calls     uint64     `json:"calls"`    // since the command was made
	LastError *LastError `json:"last_error,omitempty"`
	History   *History   `json:"history,omitempty"` // on request
	Parts     *Parts     `json:"parts,omitempty"`   // on request
	Spread    *Spread    `json:"spread,omitempty"`  // if several processes have it
}

// Latency has percentiles, in milliseconds.
type Latency struct {
	P50 float64 `json:"p50_ms"`
	P90 float64 `json:"p90_ms"`
	P99 float64 `json:"p99_ms"`
}

// LastError is one of the errors of the last second in which an attempt failed.
type LastError struct {
	Time      time.Time `json:"time"`
	Partition string    `json:"partition,omitempty"`
	Error     string    `json:"error"`
	Process   string    `json:"process,omitempty"` // in a fleet
}

// History has one value for each step, oldest first. Its slices are equally
// long, and empty if nothing has happened in all the steps.
type History struct {
	End         time.Time `json:"end"` // of the last step
	StepSeconds float64   `json:"step_seconds"`
	Steps       int       `json:"steps"` // the most that are kept
	// Calls that ended in the step.
	Succeeded []uint32 `json:"succeeded"`
	Degraded  []uint32 `json:"degraded"`
	Failed    []uint32 `json:"failed"` // also those whose caller gave up
	// These are only in a Detail.
	P99MS   []float64 `json:"p99_ms,omitempty"`  // 0 if nothing ran
	Circuit []string  `json:"circuit,omitempty"` // at the step's end
}

// Detail is all that is known of one command.
type Detail struct {
	Command
	Time time.Time `json:"time"`
	// Totals has, by the name of its events.Kind, how often each thing has
	// happened since the command was made. What has not is left out.
	Totals map[string]uint64 `json:"totals"`
	// WorstPartitions has at most 50, worst first.
	WorstPartitions []Partition `json:"worst_partitions"`
	// Processes has a row for each process that has the command, worst
	// first. Missed has those that did not answer.
	Processes []ProcessCommand `json:"processes,omitempty"`
	Missed    []Miss           `json:"missed,omitempty"`
}

// Partition is one partition of a command's group.
type Partition struct {
	Name     string `json:"name"`
	Circuit  string `json:"circuit"`
	Calls    int    `json:"calls"`    // in the circuit's window
	Failures int    `json:"failures"` // of those
	Stats    Values `json:"stats"`
}
