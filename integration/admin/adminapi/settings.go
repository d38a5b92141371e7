package adminapi

import "github.com/resilient/resilient/config"

// Settings has the keys of a command, of a group or of "*", in the order of
// setting.Keys. See [config.View].
type Settings struct {
	config.Scope
	Group     string              `json:"group,omitempty"`
	Members   []string            `json:"members,omitempty"`
	Settings  []Setting           `json:"settings"`
	Overrides []config.Assignment `json:"overrides,omitempty"`
	// Receipt is in the answer to a set or an unset. It is the body of its undo.
	Receipt *Receipt `json:"receipt,omitempty"`
	// Reach is in a fleet's answer to a change. If that has reached no process and
	// is not stored, the answer is a Problem instead.
	Reach *Reach `json:"reach,omitempty"`
	// Missed, in a fleet's answer to a GET, has the processes that did not answer.
	Missed []Miss `json:"missed,omitempty"`
}

// Receipt lets a change be undone.
type Receipt struct {
	config.Receipt
	// ID, in a fleet, stands for the receipts of all processes, which the server keeps.
	ID string `json:"id,omitempty"`
}

// Setting is one key's value in force.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Level string `json:"level"` // the config.Level that set it, as text
	// SetFor is the scope for which an override was set.
	SetFor config.Scope `json:"set_for,omitzero"`
	// Overridden is true if unsetting the key for this name would remove the value.
	Overridden bool `json:"overridden"`
	// Uncovered, if Overridden, is the value that unsetting the key would put in force.
	Uncovered string `json:"uncovered,omitempty"`
	// Differing, for a group or "*", names the commands that have another value.
	// DifferingValues has the values of the first MaxDifferingValues of them.
	Differing       []string `json:"differing,omitempty"`
	DifferingValues []string `json:"differing_values,omitempty"`
	// Lacks, for a command's feature switch, says what the program must do before
	// the switch has any effect.
	Lacks string `json:"lacks,omitempty"`
	// Variants, in a fleet whose processes disagree, has each value, the most common
	// first. The other fields are those of the first.
	Variants []Variant `json:"variants,omitempty"`

	Type    string   `json:"type"` // a setting.Type
	Choices []string `json:"choices,omitempty"`
	Auto    bool     `json:"auto,omitempty"` // it also takes "auto"
	Help    string   `json:"help"`
	Shared  bool     `json:"shared"` // belongs to the group
}

// MaxDifferingValues bounds [Setting.DifferingValues].
const MaxDifferingValues = 20

// Checked is a value that a key accepts, written as the settings show it.
type Checked struct {
	Value string `json:"value"`
}

// ChangeRequest has what a set and an unset have in common. See [config.Change].
type ChangeRequest struct {
	config.Scope
	Everywhere bool              `json:"everywhere,omitempty"`
	Seen       map[string]string `json:"seen,omitempty"`
	// Temporary has a fleet that stores its changes make an override in each running
	// process instead, as when the store is down.
	Temporary bool `json:"temporary,omitempty"`
}

// SetRequest overrides keys, given as people type them. All are applied, or none.
type SetRequest struct {
	ChangeRequest
	Values map[string]string `json:"values"`
}

// UnsetRequest removes the overrides of Keys or, with none, all of the scope's.
type UnsetRequest struct {
	ChangeRequest
	Keys []string `json:"keys,omitempty"`
}

// ResetRequest closes the circuits of a command or group. It leaves circuit.mode
// alone, so a circuit that is forced open stays open.
type ResetRequest struct {
	config.Scope
}

// Access says what the request's credentials may do.
type Access struct {
	CanChange bool   `json:"can_change"`
	UsesToken bool   `json:"uses_token"`       // the handler has a token
	Reason    string `json:"reason,omitempty"` // why not
	// Store is "etcd" or "redis" if this is a fleet that stores its changes there.
	Store string `json:"store,omitempty"`
}
