package config

// Scope names what an override applies to: a command, a group, or with the name
// "*" every command.
type Scope struct {
	// Name is that of the command or group, or "*".
	Name string `json:"name"`
	// IsGroup is needed only if a command and a group have the same name, which
	// otherwise means the command. A registry's answers set it for every group.
	IsGroup bool `json:"is_group,omitempty"`
}

// Assignment is one override: a value that was set at run time.
type Assignment struct {
	Scope Scope  `json:"scope"` // what it was set for
	Key   string `json:"key"`   // such as "retry.enabled"
	Value string `json:"value"` // as text
	// Previous is the value of the override that this one replaced, if there was one.
	Previous string `json:"previous,omitempty"`
}

// View is the settings of a scope at one moment.
type View struct {
	// Scope is what was asked about.
	Scope Scope
	// Group is the group that the scope is or belongs to, and Members are its
	// commands, sorted. Both are empty for "*".
	Group   string
	Members []string
	// Settings explains every key. A group and "*" have the values that a command
	// with no settings of its own would get there.
	Settings []Explanation
	// Overrides has the overrides of the scope and of the scopes around and within
	// it, widest first, whether they are in force or covered. For a command it also
	// has the shared keys that were set through other members of its group.
	Overrides []Assignment
	// Uncovered has, by key, the value that would be in force without the scope's
	// overrides. A key that would stay as it is has that value too.
	Uncovered map[string]string
	// Differing lists, for a group or "*", the commands whose value of a key is not
	// the one in Settings. The map is by key, and each list is sorted.
	Differing map[string][]string
}

// Change sets and removes overrides of one scope in a single step. Keys and
// values are read as people type them.
type Change struct {
	// Scope is the command, the group or "*".
	Scope Scope
	// Set has the keys to override, with their values.
	Set map[string]string
	// Unset has the keys whose overrides are removed. UnsetAll stands for every
	// key that is not in Set.
	Unset    []string
	UnsetAll bool
	// Everywhere also removes the overrides of those keys from the groups and
	// commands within the scope, so that none of them keeps another value.
	Everywhere bool
	// Seen has the values that the caller takes to be in force for the scope. If
	// one is not, the change is refused with command.ErrConflict.
	Seen map[string]string
}

// Receipt records a [Change] so that it can be undone. It survives encoding as JSON.
type Receipt struct {
	Scope      Scope    `json:"scope"`                // that of the change
	Keys       []string `json:"keys"`                 // those that it set or unset
	Everywhere bool     `json:"everywhere,omitempty"` // that of the change
	// Before and After have the overrides of those keys that decide the scope's
	// values, and with Everywhere also those within the scope.
	Before []Assignment `json:"before,omitempty"`
	After  []Assignment `json:"after,omitempty"`
}
