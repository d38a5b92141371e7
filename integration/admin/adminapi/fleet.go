package adminapi

import (
	"time"

	"github.com/resilient/resilient/config"
)

// Fleet describes the processes that an answer is of.
type Fleet struct {
	Processes []Process `json:"processes"` // worst first
	// Store is "etcd" or "redis" if changes are stored there for the fleet. If it is
	// empty, a change is an override in each process that runs now.
	Store string `json:"store,omitempty"`
	// Unresolved has the addresses whose DNS record could not be looked up just now.
	// The processes that they last stood for are kept.
	Unresolved []Miss `json:"unresolved,omitempty"`
}

// Process is one process of a fleet.
type Process struct {
	Name string `json:"name"` // its address, or "" for the one that answers
	// Instance is new each time that it starts.
	Instance string `json:"instance,omitempty"`
	// Error says why the process is unreachable, and so has no part in any figure.
	Error string `json:"error,omitempty"`
	// LastAnswer is zero if it has never answered.
	LastAnswer time.Time `json:"last_answer,omitzero"`
	// Started is when its handler was made.
	Started time.Time `json:"started,omitzero"`
	// Joined is when it was added to the fleet, and Restarted when it was seen to have
	// restarted, which drops its overrides. Both are zero after ten minutes.
	Joined    time.Time `json:"joined,omitzero"`
	Restarted time.Time `json:"restarted,omitzero"`
	// Overrides has the first MaxOverrides of those that it has, any forced circuit
	// first. Lost has those that it had before it Restarted, and still lacks.
	Overrides []config.Assignment `json:"overrides,omitempty"`
	Lost      []config.Assignment `json:"lost,omitempty"`
	// Summary is nil while it is unreachable. It has no history.
	Summary *Summary `json:"summary,omitempty"`
}

// MaxOverrides bounds [Process.Overrides].
const MaxOverrides = 20

// Spread says how the processes that have a command differ.
type Spread struct {
	Processes int `json:"processes"`
	// Health counts the processes in each state. The command's own is the worst of them.
	Health map[Health]int `json:"health"`
	// Worst names the first few processes in that state, unless all are in it.
	Worst []string `json:"worst,omitempty"`
	// DifferingKeys has the settings whose value is not the same in all of them.
	DifferingKeys []string `json:"differing_keys,omitempty"`
}

// ProcessCommand is a command as one process has it, without its history.
type ProcessCommand struct {
	Process string `json:"process"`
	Command
	// Differs means that it is in trouble that most processes are not in, or that it
	// has OwnSettings.
	Differs bool `json:"differs,omitempty"`
	// OwnSettings has its values that are not the usual ones. A process that has lost
	// an override in a restart has no say in what is usual.
	OwnSettings map[string]string `json:"own_settings,omitempty"`
}

// Variant is one of several values that a key has across a fleet.
type Variant struct {
	Value     string   `json:"value"`
	Level     string   `json:"level"`
	Processes []string `json:"processes"`
}

// Miss is a process that did not do what it was asked, and why.
type Miss struct {
	Process string `json:"process"`
	Error   string `json:"error"`
	// Uncertain means that it may not matter: a change may have been made, or the
	// process may share a store of jobs that did answer.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Parts has what is needed to merge a command with the same one in other processes.
type Parts struct {
	// Runs counts the recent runs by duration. It has pairs of a bucket's upper bound
	// in nanoseconds, or 0 for the last bucket, and its count.
	Runs []int64 `json:"runs,omitempty"`
	// Settings has the values that are not the built-in ones.
	Settings map[string]string `json:"settings,omitempty"`
}
