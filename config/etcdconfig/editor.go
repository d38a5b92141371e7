package etcdconfig

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/ops/settingsdoc"
	"github.com/resilient/resilient/internal/setting"
)

// Editor reads and changes the document. It is safe for concurrent use, also
// beside editors in other processes. An edit writes the whole document anew,
// sorted and without comments or anchors, and refuses to replace a broken one.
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
	v, err := e.key.read(ctx)
	if err != nil {
		return config.Document{}, err
	}
	return e.key.parse(v)
}

// Set gives keys their values, read as people type them, in the section of a
// command or group. "*" is the defaults section, which is weaker than
// Spec.Settings. All are stored, or none.
func (e *Editor) Set(ctx context.Context, name string, values map[string]string) error {
	added, err := config.ParseValues(values)
	if err != nil {
		return err
	}
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) { return setting.Merge(v, added), nil })
}

// Unset removes keys from name's section, or with none the whole section.
func (e *Editor) Unset(ctx context.Context, name string, keys ...string) error {
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) {
		if len(keys) == 0 {
			return config.Values{}, nil
		}
		return setting.Without(v, keys...)
	})
}

// edit changes one section, and starts again if another write came between.
func (e *Editor) edit(ctx context.Context, name string, change func(config.Values) (config.Values, error)) error {
	if err := settingsdoc.CheckName(name); err != nil && name != "*" {
		return err
	}
	for {
		v, err := e.key.read(ctx)
		if err != nil {
			return err
		}
		doc, err := e.key.parse(v)
		if err != nil {
			return fmt.Errorf("the stored document is broken, and was left as it is: repair or delete it first:\n%w", err)
		}
		next := config.Document{Defaults: doc.Defaults, Commands: make(map[string]config.Values)}
		maps.Copy(next.Commands, doc.Commands)
		if name == "*" {
			next.Defaults, err = change(next.Defaults)
		} else {
			next.Commands[name], err = change(next.Commands[name])
		}
		content := settingsdoc.Format(next)
		if err != nil || bytes.Equal(content, settingsdoc.Format(doc)) {
			return err
		}
		stored, err := e.replace(ctx, v, content)
		if stored || err != nil {
			return err
		}
	}
}

// replace stores content unless the key has been written since old was read.
func (e *Editor) replace(ctx context.Context, old version, content []byte) (stored bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	answer, err := e.key.client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(e.key.name), "=", old.modified)).
		Then(clientv3.OpPut(e.key.name, string(content))).
		Commit()
	if err != nil {
		return false, fmt.Errorf("the edit was not confirmed, and is safe to repeat: %w", etcdconn.Explain(e.key.client, err))
	}
	return answer.Succeeded, nil
}
