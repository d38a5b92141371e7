// Package fleetconfig watches and edits a settings document that a fleet shares.
//
// Most programs use it through package etcdconfig or resilientredis. To keep the
// document somewhere else, implement [Store].
package fleetconfig

import (
	"context"
	"fmt"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/internal/document"
)

// Value is the place of one value, such as a key in etcd. Each method bounds its
// own time, and String names the place in errors.
type Value interface {
	fmt.Stringer
	// Read returns the value as it is now.
	Read(ctx context.Context) (Version, error)
	// Replace stores content, unless the value has changed since old was read.
	Replace(ctx context.Context, old Version, content []byte) (stored bool, _ error)
}

// Store is the place of a settings document.
type Store interface {
	Value
	// IsOutage reports whether an error of Read may pass by itself. A wrong password does not.
	IsOutage(err error) bool
	// AwaitChange returns when the document may have changed since v was read.
	AwaitChange(ctx context.Context, v Version)
	// Vanished is called when a read finds no document. It returns an error if the
	// store has lost its data, and nil if the document was deleted on purpose.
	// good is the last version that was applied.
	Vanished(ctx context.Context, good, before, now Version) error
}

// Version is what one read found.
type Version struct {
	// Exists is false if nothing is stored, and Content is then empty.
	Exists  bool
	Content string
	// Modified is the revision of the last write, and Revision is the store's at
	// the time of the read. They are 0 in a store that has no revisions.
	Modified, Revision int64
}

func (v Version) same(w Version) bool {
	return v.Exists == w.Exists && v.Content == w.Content && v.Modified == w.Modified
}

func (v Version) bytes() []byte {
	if v.Content == "" {
		return nil
	}
	return []byte(v.Content)
}

func parse(s Value, v Version) (config.Document, error) {
	if !v.Exists {
		return config.Document{}, nil
	}
	return document.Parse(s.String(), []byte(v.Content))
}
