package fleetdoc

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/settingsdoc"
	"github.com/resilient/resilient/internal/setting"
)

// Editor is the [config.Editor] of a store.
type Editor struct{ Store Store }

// Get returns the document, which is empty if there is none.
func (e Editor) Get(ctx context.Context) (config.Document, error) {
	v, err := e.Store.Read(ctx)
	if err != nil {
		return config.Document{}, err
	}
	return parse(e.Store, v)
}

// Set gives keys their values in name's section.
func (e Editor) Set(ctx context.Context, name string, values map[string]string) error {
	added, err := config.ParseValues(values)
	if err != nil {
		return err
	}
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) { return setting.Merge(v, added), nil })
}

// Unset removes keys from name's section, or with none the whole section.
func (e Editor) Unset(ctx context.Context, name string, keys ...string) error {
	return e.edit(ctx, name, func(v config.Values) (config.Values, error) {
		if len(keys) == 0 {
			return config.Values{}, nil
		}
		return setting.Without(v, keys...)
	})
}

// edit changes one section.
func (e Editor) edit(ctx context.Context, name string, change func(config.Values) (config.Values, error)) error {
	if err := settingsdoc.CheckName(name); err != nil && name != "*" {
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

// Update changes the document, and starts again if another write came between.
func (e Editor) Update(ctx context.Context, change func(*config.Document) error) error {
	for {
		v, err := e.Store.Read(ctx)
		if err != nil {
			return err
		}
		doc, err := parse(e.Store, v)
		if err != nil {
			return fmt.Errorf("the stored document is broken, and was left as it is: repair or delete it first:\n%w", err)
		}
		next := config.Document{Defaults: doc.Defaults, Commands: make(map[string]config.Values)}
		maps.Copy(next.Commands, doc.Commands)
		err = change(&next)
		content := settingsdoc.Format(next)
		if err != nil || bytes.Equal(content, settingsdoc.Format(doc)) {
			return err
		}
		if _, err := settingsdoc.Parse(e.Store.String(), content); err != nil {
			return fmt.Errorf("the edit was not stored, because no process could read the result: %w", err)
		}
		stored, err := e.Store.Replace(ctx, v, content)
		if err != nil {
			return fmt.Errorf("the edit was not confirmed, and is safe to repeat: %w", err)
		}
		if stored {
			return nil
		}
	}
}
