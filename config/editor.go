package config

import "context"

// Editor reads and changes the document that a fleet watches, in etcd or in
// Redis. It is safe for concurrent use, also beside editors in other processes.
// An edit writes the whole document anew, sorted and without comments or
// anchors, and refuses to replace a broken one.
type Editor interface {
	// Get returns the document, which is empty if there is none.
	Get(ctx context.Context) (Document, error)
	// Set gives keys their values, read as people type them, in the section of a
	// command or group. "*" is the defaults section, which is weaker than
	// Spec.Settings. All are stored, or none.
	Set(ctx context.Context, name string, values map[string]string) error
	// Unset removes keys from name's section, or with none the whole section.
	Unset(ctx context.Context, name string, keys ...string) error
	// Update stores the document as change leaves it, unless that returns an error.
	// change gets a copy, and runs again if another edit comes between.
	Update(ctx context.Context, change func(*Document) error) error

	// Changes returns the list of changes that the dashboard and the tool keep beside
	// the document, or nil if there is none. Processes never read it.
	Changes(ctx context.Context) ([]byte, error)
	// UpdateChanges stores what change makes of that list, unless it returns an error.
	// change runs again if another write comes between.
	UpdateChanges(ctx context.Context, change func(list []byte) ([]byte, error)) error
}
