package fleetconfig

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/internal/document"
)

// maxChanges bounds the list of changes, in bytes.
const maxChanges = 512 << 10

// Editor is the [config.Editor] of a stored document.
type Editor struct{ document, changes Value }

// NewEditor returns the editor of a document, and of the list of changes that is kept beside it.
func NewEditor(document, changes Value) *Editor { return &Editor{document, changes} }

// Get returns the document, which is empty if there is none.
func (e *Editor) Get(ctx context.Context) (config.Document, error) {
	v, err := e.document.Read(ctx)
	if err != nil {
		return config.Document{}, err
	}
	return parse(e.document, v)
}

// Set gives keys their values in the section of a command or group, or for "*"
// in the defaults. All are stored, or none.
func (e *Editor) Set(ctx context.Context, name string, values map[string]string) error {
	added, err := config.ParseValues(values)
	if err != nil {
		return err
	}
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) { return v.Merge(added), nil })
}

// Unset removes keys from name's section, or with none the whole section.
func (e *Editor) Unset(ctx context.Context, name string, keys ...string) error {
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) {
		if len(keys) == 0 {
			return config.Values{}, nil
		}
		return v.Without(keys...)
	})
}

// edit changes one section.
func (e *Editor) edit(ctx context.Context, name string, change func(config.Values) (config.Values, error)) error {
	if err := document.CheckName(name); err != nil && name != "*" {
		return err
	}
	return e.Update(ctx, func(doc *config.Document) (err error) {
		if name == "*" {
			doc.Defaults, err = change(doc.Defaults)
		} else {
			doc.Commands[name], err = change(doc.Commands[name])
		}
		return err
	})
}

// Update stores the document as change leaves it, unless that returns an error.
// change runs again if another edit comes between.
func (e *Editor) Update(ctx context.Context, change func(*config.Document) error) error {
	return update(ctx, e.document, func(v Version) (content []byte, changed bool, _ error) {
		doc, err := parse(e.document, v)
		if err != nil {
			return nil, false, fmt.Errorf("the stored document is broken, and was left as it is: repair or delete it first:\n%w", err)
		}
		next := config.Document{Defaults: doc.Defaults, Commands: make(map[string]config.Values)}
		maps.Copy(next.Commands, doc.Commands)
		err = change(&next)
		content = document.Format(next)
		if err != nil || bytes.Equal(content, document.Format(doc)) {
			return nil, false, err
		}
		if _, err := document.Parse(e.document.String(), content); err != nil {
			return nil, false, fmt.Errorf("the edit was not stored, because no process could read the result: %w", err)
		}
		return content, true, nil
	})
}

// Changes returns the list of changes that the dashboard and the tool keep beside
// the document, or nil if there is none. Processes never read it.
func (e *Editor) Changes(ctx context.Context) ([]byte, error) {
	v, err := e.changes.Read(ctx)
	if err != nil {
		return nil, err
	}
	return v.bytes(), nil
}

// UpdateChanges stores what change makes of that list, up to 512 KiB, unless it
// returns an error. change runs again if another write comes between.
func (e *Editor) UpdateChanges(ctx context.Context, change func(list []byte) ([]byte, error)) error {
	return update(ctx, e.changes, func(v Version) (list []byte, changed bool, _ error) {
		list, err := change(v.bytes())
		if err == nil && len(list) > maxChanges {
			err = fmt.Errorf("the list of changes was not stored, because it is larger than %d KiB", maxChanges>>10)
		}
		return list, string(list) != v.Content, err
	})
}

// update is a compare-and-swap that starts again if another write came between.
func update(ctx context.Context, value Value, change func(Version) (content []byte, changed bool, _ error)) error {
	for {
		v, err := value.Read(ctx)
		if err != nil {
			return err
		}
		content, changed, err := change(v)
		if err != nil || !changed {
			return err
		}
		stored, err := value.Replace(ctx, v, content)
		if err != nil {
			return fmt.Errorf("the edit was not confirmed, and is safe to repeat: %w", err)
		}
		if stored {
			return nil
		}
	}
}
