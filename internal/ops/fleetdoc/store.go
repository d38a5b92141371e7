// Package fleetdoc watches and edits a settings document that a fleet shares.
// It is the part of that work which is the same for etcd and for Redis.
package fleetdoc

import (
	"context"
	"fmt"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/settingsdoc"
)

// Store is the place of one document. Each method bounds its own time, and
// String names the place in errors.
type Store interface {
	fmt.Stringer
	Read(ctx context.Context) (Version, error)
	// Replace stores content, unless the document has changed since old was read.
	Replace(ctx context.Context, old Version, content []byte) (stored bool, _ error)
	// AwaitChange returns when the document may have changed since v was read.
	AwaitChange(ctx context.Context, v Version)
	// Vanished is called when a read finds no document. It returns an error if the
	// store has lost its data, and nil if the document was deleted on purpose.
	// good is the last version that was applied.
	Vanished(ctx context.Context, good, before, now Version) error
}

// Version is what one read found.
type Version struct {
	Exists  bool
	Content string
	// Modified is the revision of the last write, and Revision is the store's at
	// the time of the read. They are 0 in a store that has no revisions.
	Modified, Revision int64
}

func (v Version) same(w Version) bool {
	return v.Exists == w.Exists && v.Content == w.Content && v.Modified == w.Modified
}

func parse(s Store, v Version) (config.Document, error) {
	if !v.Exists {
		return config.Document{}, nil
	}
	return settingsdoc.Parse(s.String(), []byte(v.Content))
}
