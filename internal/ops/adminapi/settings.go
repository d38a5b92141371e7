package adminapi

// Settings has the keys of a command, of a group (as its first command has
// them) or of "*", in the order of setting.Keys.
type Settings struct {
	Name     string    `json:"name"`
	Group    string    `json:"group,omitempty"`
	IsGroup  bool      `json:"is_group,omitempty"` // no command has the name
	Settings []Setting `json:"settings"`
}

// Setting is one key's value in force.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Level string `json:"level"` // the config.Level that set it, as text
	// Overridden is true if unsetting the key for this name would remove the value.
	Overridden bool `json:"overridden"`
	// Lacks, for a command's feature switch, says what the program must do before
	// the switch has any effect.
	Lacks string `json:"lacks,omitempty"`

	Type    string   `json:"type"` // a setting.Type
	Choices []string `json:"choices,omitempty"`
	Help    string   `json:"help"`
	Shared  bool     `json:"shared"` // belongs to the group
}

// SetRequest overrides keys, given as people type them. All are applied, or none.
type SetRequest struct {
	Name   string            `json:"name"`
	Values map[string]string `json:"values"`
}

// UnsetRequest removes the overrides of Keys or, with none, all of Name's.
type UnsetRequest struct {
	Name string   `json:"name"`
	Keys []string `json:"keys,omitempty"`
}

// ResetRequest closes the circuits of a command or group. It leaves circuit.mode
// alone, so a circuit that is forced open stays open.
type ResetRequest struct {
	Name string `json:"name"`
}

// Access says what the request's credentials may do.
type Access struct {
	CanChange bool   `json:"can_change"`
	UsesToken bool   `json:"uses_token"`       // the handler has a token
	Reason    string `json:"reason,omitempty"` // why not
}
