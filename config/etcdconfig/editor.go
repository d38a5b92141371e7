package etcdconfig

import (
	"context"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/fleetdoc"
)

// Editor is the [config.Editor] for a document in etcd.
type Editor struct{ key key }

// NewEditor returns an editor, which must be closed. It contacts the cluster
// only to log in.
func NewEditor(c Config) (*Editor, error) {
	k, err := connect(c)
	if err != nil {
		return nil, err
	}
	return &Editor{key: k}, nil
}

// Close closes the connection.
func (e *Editor) Close() error { return e.key.client.Close() }

// Get returns the document, which is empty if the key does not exist.
func (e *Editor) Get(ctx context.Context) (config.Document, error) {
	return fleetdoc.Editor{Store: e.key}.Get(ctx)
}

// Set gives keys their values in the section of a command or group, or for "*"
// in the defaults. All are stored, or none.
func (e *Editor) Set(ctx context.Context, name string, values map[string]string) error {
	return fleetdoc.Editor{Store: e.key}.Set(ctx, name, values)
}

// Unset removes keys from name's section, or with none the whole section.
func (e *Editor) Unset(ctx context.Context, name string, keys ...string) error {
	return fleetdoc.Editor{Store: e.key}.Unset(ctx, name, keys...)
}

// Update stores the document as change leaves it, unless that returns an error.
// change runs again if another edit comes between.
func (e *Editor) Update(ctx context.Context, change func(*config.Document) error) error {
	return fleetdoc.Editor{Store: e.key}.Update(ctx, change)
}
