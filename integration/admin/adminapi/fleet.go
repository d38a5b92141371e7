package adminapi

import "time"

// Fleet describes the processes behind a server that merges their answers.
type Fleet struct {
	Processes []Process `json:"processes"` // by name
	// Store is "etcd" or "redis" if changes are stored there for the fleet. If it is
	// empty, a change is an override in each process that runs now.
	Store string `json:"store,omitempty"`
	// Unresolved has the addresses whose DNS record could not be looked up just now.
	// The processes that they last stood for are kept.
	Unresolved []Miss `json:"unresolved,omitempty"`
}

// Process is one process of a fleet.
type Process struct {
	Name string `json:"name"` // its address
	// Error says why the process is unreachable, and so has no part in any figure.
	Error string `json:"error,omitempty"`
	// LastAnswer is zero if it has never answered.
	LastAnswer time.Time `json:"last_answer,omitzero"`
	// Started is when its handler was made, if it says so.
	Started time.Time `json:"started,omitzero"`
	// Joined is when it was added to the fleet, and Restarted when it was seen to have
	// restarted, which drops its overrides. Both are zero after ten minutes.
	Joined    time.Time `json:"joined,omitzero"`
	Restarted time.Time `json:"restarted,omitzero"`
	// OldAPI means that it runs a release whose admin API has no histograms, jobs,
	// conditional changes or undo.
	OldAPI bool `json:"old_api,omitempty"`
	// Summary is nil while it is unreachable. It has no history.
	Summary *Summary `json:"summary,omitempty"`
}

// Spread says how the processes that have a command differ.
type Spread struct {
	Processes int `json:"processes"`
	// Health counts the processes in each state. The command's own is the worst of them.
	Health map[Health]int `json:"health"`
	// Worst names the first few processes in that state, unless all are in it.
	Worst []string `json:"worst,omitempty"`
	// DifferingKeys has the settings whose value is not the same in all of them.
	DifferingKeys []string `json:"differing_keys,omitempty"`
	// LatencyEstimated means that a process sent percentiles but no histogram. Each
	// percentile is then the greater of that process's and the others' merged one.
	LatencyEstimated bool `json:"latency_estimated,omitempty"`
}

// ProcessCommand is a command as one process has it, without its history.
type ProcessCommand struct {
	Process string `json:"process"`
	Command
	// Differs means that it is in trouble that most processes are not in, or that it
	// has OwnSettings.
	Differs bool `json:"differs,omitempty"`
	// OwnSettings has its values that are not the ones that most processes have.
	OwnSettings map[string]string `json:"own_settings,omitempty"`
}

// Variant is one of several values that a key has across a fleet.
type Variant struct {
	Value     string   `json:"value"`
	Level     string   `json:"level"`
	Processes []string `json:"processes"`
}

// Reach says whom a change to a fleet has reached.
type Reach struct {
	// Store is "etcd" or "redis" if the change is stored there, and so also reaches
	// processes that start later. If it is empty, only those in Reached have it.
	Store   string   `json:"store,omitempty"`
	Reached []string `json:"reached"`
	// Missed has the processes in which the change is not known to be in force.
	Missed []Miss `json:"missed,omitempty"`
	// Absent has the processes that do not have the command or group.
	Absent []string `json:"absent,omitempty"`
}

// Miss is a process that did not do what it was asked, and why.
type Miss struct {
	Process string `json:"process"`
	Error   string `json:"error"`
	// Uncertain means that a change was sent but not answered, so it may have been made.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Parts has what is needed to merge a command with the same one in other processes.
type Parts struct {
	// Runs counts the recent runs by duration. Each pair has the upper bound of a
	// bucket in nanoseconds, or 0 for the last bucket, and the count. Bounds rise.
	Runs [][2]int64 `json:"runs,omitempty"`
	// Settings has the values that are not the built-in ones.
	Settings map[string]string `json:"settings,omitempty"`
}
