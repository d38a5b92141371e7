package adminapi

import (
	"maps"
	"slices"

	"github.com/resilient/resilient/config"
)

// Settings has the keys of a command, of a group or of "*", in the order of
// config.Keys. See [config.View].
type Settings struct {
	config.Scope
	Group     string              `json:"group,omitempty"`
	Members   []string            `json:"members,omitempty"`
	Settings  []Setting           `json:"settings"`
	Overrides []config.Assignment `json:"overrides,omitempty"`
	// Stored has the values that a document in etcd or Redis has for the scope and
	// for those around and within it, whether they are in force or not. A process lists
	// those that have reached it, and a fleet with a store what that holds now.
	Stored []Stored `json:"stored,omitempty"`
	// Endpoints has the names of those that the scope's commands have.
	Endpoints []string `json:"endpoints,omitempty"`
	// Missed has the processes, or the store, that did not answer.
	Missed []Miss `json:"missed,omitempty"`
}

// Stored is a value in the document of the Store "etcd" or "redis".
type Stored struct {
	Store string `json:"store"`
	config.Assignment
}

// Sections returns the names of the sections that can give a value to the scope or
// to a command within it. For "*" these are all that doc has.
func (s Settings) Sections(doc config.Document) []string {
	names := []string{s.Group, s.Name}
	if s.Name == EveryCommand {
		names = slices.AppendSeq(names, maps.Keys(doc.Commands))
	} else if s.IsGroup {
		names = append(names, s.Members...)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == EveryCommand })
	return slices.Insert(names, 0, EveryCommand)
}

// StoredIn returns the values of doc for [Settings.Stored].
func (s Settings) StoredIn(store string, doc config.Document) (all []Stored) {
	for _, name := range s.Sections(doc) {
		values := doc.Commands[name]
		if name == EveryCommand {
			values = doc.Defaults
		}
		for key, value := range values.All() {
			all = append(all, Stored{store, config.Assignment{Scope: s.ScopeOf(name), Key: key, Value: value}})
		}
	}
	return all
}

// ScopeOf returns the scope of a section, as far as these settings tell.
func (s Settings) ScopeOf(section string) config.Scope {
	if section == s.Name {
		return s.Scope
	}
	return config.Scope{Name: section, IsGroup: section == s.Group}
}

// Setting is one key's value in force.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Level string `json:"level"` // the config.Level that set it, as text
	// SetFor is the scope for which an override was set, or a value stored.
	SetFor config.Scope `json:"set_for,omitzero"`
	// Overridden is true if unsetting the key for this name would remove the value.
	Overridden bool `json:"overridden"`
	// Uncovered, if an override would be removed, is the value that would then be in force.
	Uncovered string `json:"uncovered,omitempty"`
	// Differing, for a group or "*", names the commands that have another value.
	// DifferingValues has the values of the first MaxDifferingValues of them.
	Differing       []string `json:"differing,omitempty"`
	DifferingValues []string `json:"differing_values,omitempty"`
	// Lacks, for a command's feature switch, says what the program must do before
	// the switch has any effect.
	Lacks string `json:"lacks,omitempty"`
	// Variants, in a fleet whose processes disagree, has each value, the usual one
	// first. The other fields are those of the first.
	Variants []Variant `json:"variants,omitempty"`

	Type    string   `json:"type"` // a config.Type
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

// Access says what the request's credentials may do.
type Access struct {
	CanChange bool   `json:"can_change"`
	UsesToken bool   `json:"uses_token"`       // the handler has a token
	Reason    string `json:"reason,omitempty"` // why not
}
