package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

// storeLevels has the levels of each store's document.
var storeLevels = map[string][]string{
	"etcd":  {config.EtcdDefaults.String(), config.Etcd.String()},
	"redis": {config.RedisDefaults.String(), config.Redis.String()},
}

// write changes one key in a section of the stored document. An empty value is none.
type write struct{ section, key, before, after string }

// section returns the values that doc has for a name, or for "*" its defaults.
func section(doc config.Document, name string) map[string]string {
	if name == everyCommand {
		return maps.Collect(doc.Defaults.All())
	}
	return maps.Collect(doc.Commands[name].All())
}

// applyWrites fails if a key no longer has the value that a write takes it to have.
func applyWrites(doc *config.Document, writes []write) error {
	for _, w := range writes {
		values := section(*doc, w.section)
		if values[w.key] != w.before {
			return adminapi.Refuse(http.StatusConflict, "the settings have changed meanwhile: %s is now %s for %q", w.key, cmp.Or(values[w.key], "unset"), w.section)
		}
		values[w.key] = w.after
		maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
		next, err := config.ParseValues(values)
		if err != nil {
			return err
		}
		if w.section == everyCommand {
			doc.Defaults = next
		} else {
			doc.Commands[w.section] = next
		}
	}
	return nil
}

func reversed(writes []write) (back []write) {
	for _, w := range slices.Backward(writes) {
		back = append(back, write{w.section, w.key, w.after, w.before})
	}
	return back
}

// update makes the writes that plan returns, in one step, and returns the document as it then is.
func (f *Fleet) update(ctx context.Context, plan func(config.Document) []write) (after config.Document, writes []write, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := f.config.Editor.Update(ctx, func(doc *config.Document) error {
		writes = slices.DeleteFunc(plan(*doc), func(w write) bool { return w.before == w.after })
		err := applyWrites(doc, writes)
		after = *doc
		return err
	})
	if err != nil && !isRefusal(err) {
		err = adminapi.Refuse(http.StatusBadGateway, "%s: %s", f.config.Store, errorText(err))
	}
	return after, writes, err
}

// peek returns the stored document, or an empty one if there is none or it does not come soon.
func (f *Fleet) peek(ctx context.Context) config.Document {
	if f.config.Editor == nil {
		return config.Document{}
	}
	ctx, cancel := context.WithTimeout(ctx, f.config.Wait)
	defer cancel()
	doc, _ := f.config.Editor.Get(ctx) // the processes still say which level set each key
	return doc
}

// sectionFor returns where a key is stored for a scope. A shared key goes to the
// group, whose section wins over those of its members.
func sectionFor(view adminapi.Settings, key string) string {
	if k, err := setting.Lookup(key); err == nil && k.Shared && view.Group != "" {
		return view.Group
	}
	return view.Name
}

// within returns the sections of the groups and commands within a scope.
func within(view adminapi.Settings, doc config.Document) []string {
	switch {
	case view.Name == everyCommand:
		return slices.Sorted(maps.Keys(doc.Commands))
	case view.IsGroup:
		return slices.DeleteFunc(slices.Clone(view.Members), func(name string) bool { return name == view.Name })
	}
	return nil
}

// around returns the sections that can give a scope a value, the scope's own first.
func around(view adminapi.Settings) []string {
	return slices.Compact([]string{view.Name, cmp.Or(view.Group, everyCommand), everyCommand})
}

// showStored lists stored values as overrides, since a change can remove them as it can those.
func (f *Fleet) showStored(view *adminapi.Settings, doc config.Document) {
	scopeOf := func(name string) config.Scope {
		if name == view.Name {
			return view.Scope
		}
		return config.Scope{Name: name, IsGroup: name == view.Group}
	}
	var stored []config.Assignment
	for _, name := range append(around(*view), within(*view, doc)...) {
		values := section(doc, name)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			stored = append(stored, config.Assignment{Scope: scopeOf(name), Key: key, Value: values[key], Previous: f.receipts.replaced(name, key, values[key])})
		}
	}
	for i, s := range view.Settings {
		from := slices.IndexFunc(stored, func(a config.Assignment) bool { return a.Key == s.Key && a.Value == s.Value })
		if from >= 0 && f.isStored(s) {
			view.Settings[i].SetFor = stored[from].Scope
			view.Settings[i].Overridden = s.Overridden || stored[from].Scope == view.Scope
		}
	}
	view.Overrides = append(stored, view.Overrides...)
	sortOverrides(view.Overrides)
}

// isStored reports whether a value comes from the fleet's document.
func (f *Fleet) isStored(s adminapi.Setting) bool {
	return slices.Contains(storeLevels[f.config.Store], s.Level)
}
