package config

// Source is a place outside the program that settings come from.
type Source uint8

// The sources, weakest first.
const (
	FromFile Source = iota
	FromEtcd
	FromRedis
)

// Document is everything that one source says.
type Document struct {
	// Defaults apply to every command, beneath its Spec.Settings.
	Defaults Values
	// Commands has a section for each command or group, above its
	// Spec.Settings. It may name those that are created later.
	Commands map[string]Values
}

// Target takes documents from sources. A *command.Registry is one.
type Target interface {
	// Apply replaces all that source said before, or returns an error and
	// changes nothing.
	Apply(source Source, doc Document) error
	// Reject announces that a source could not be read, so that its last
	// document stays in force.
	Reject(err error)
}
