package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// storeLevels has the levels of each store's document: its defaults, and its other sections.
var storeLevels = map[string][]string{
	"etcd":  {config.EtcdDefaults.String(), config.Etcd.String()},
	"redis": {config.RedisDefaults.String(), config.Redis.String()},
}

// section returns the values that doc has for a name, or for "*" its defaults.
func section(doc config.Document, name string) config.Values {
	if name == adminapi.EveryCommand {
		return doc.Defaults
	}
	return doc.Commands[name]
}

// storedValue returns that of a key in a section, or "".
func storedValue(doc config.Document, name, key string) string {
	for other, value := range section(doc, name).All() {
		if other == key {
			return value
		}
	}
	return ""
}

func applyEdits(doc *config.Document, edits []adminapi.Edit) error {
	for _, e := range edits {
		next, err := section(*doc, e.Scope.Name).Without(e.Key)
		if err == nil && e.To != "" {
			next, err = next.With(e.Key, e.To)
		}
		switch {
		case err != nil:
			return adminapi.Refuse(http.StatusUnprocessableEntity, "%v", err)
		case e.Scope.Name == adminapi.EveryCommand:
			doc.Defaults = next
		default:
			doc.Commands[e.Scope.Name] = next
		}
	}
	return nil
}

// update makes the edits that plan returns, in one step, and returns the document as it
// then is. An error that comes with edits means that they may have been made.
func (f *Fleet) update(ctx context.Context, plan func(config.Document) ([]adminapi.Edit, error)) (after config.Document, edits []adminapi.Edit, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := f.config.Editor.Update(ctx, func(doc *config.Document) (err error) {
		if edits, err = plan(*doc); err == nil {
			err = applyEdits(doc, edits)
		}
		after = *doc
		return err
	})
	if isRefusal(err) {
		edits = nil
	}
	return after, edits, f.storeProblem(err)
}

func (f *Fleet) storeProblem(err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	return adminapi.Refuse(http.StatusBadGateway, "%s: %s", f.config.Store, errorText(err))
}

// storeWait is how long a read waits for the store. A page must not wait long for one that is down.
func (f *Fleet) storeWait() time.Duration {
	if f.config.Serve {
		return f.config.Wait
	}
	return requestTimeout
}

func isShared(key string) bool {
	k, err := config.LookupKey(key)
	return err == nil && k.Shared
}

// sectionFor returns where a key is stored for a scope. A shared key goes to the
// group, whose section wins over those of its members.
func sectionFor(view adminapi.Settings, key string) string {
	if isShared(key) && view.Group != "" {
		return view.Group
	}
	return view.Name
}

// isWithin reports whether a scope that a view lists lies within the view's own.
func isWithin(view adminapi.Settings, s config.Scope) bool {
	return s != view.Scope && s.Name != adminapi.EveryCommand && (view.IsGroup || view.Name == adminapi.EveryCommand)
}

// plan returns the edits that make a change in doc. One that finds its value there already is listed too.
func plan(in adminapi.Intent, view adminapi.Settings, store string, doc config.Document) []adminapi.Edit {
	wanted := make(map[place]string)
	// Under a name that is a command's too, only the shared keys are the group's.
	namesake := view.IsGroup && !in.Everywhere && slices.Contains(view.Members, view.Name)
	for _, v := range view.StoredIn(store, doc) {
		own := v.Scope == view.Scope && in.Values == nil && (!namesake || isShared(v.Key))
		if in.Touches(v.Key) && (own || in.Everywhere && isWithin(view, v.Scope)) {
			wanted[place{v.Scope.Name, v.Key}] = ""
		}
	}
	for key, value := range in.Values {
		wanted[place{sectionFor(view, key), key}] = value
	}
	// An override may hide a value in the code, which would show once the override is removed.
	for _, o := range view.Overrides {
		if value, ok := in.Values[o.Key]; ok && in.Everywhere && isWithin(view, o.Scope) {
			wanted[place{o.Scope.Name, o.Key}] = value
		}
	}
	return editsFor(wanted, view, doc)
}

// planExceptions returns the edits that give the change's values to the commands that
// still differ. A command's code wins over the document's defaults, but not over its section.
func planExceptions(in adminapi.Intent, differing map[place]bool, view adminapi.Settings, doc config.Document) []adminapi.Edit {
	wanted := make(map[place]string)
	for at := range differing {
		if storedValue(doc, at.section, at.key) == "" {
			wanted[at] = in.Values[at.key]
		}
	}
	return editsFor(wanted, view, doc)
}

func editsFor(wanted map[place]string, view adminapi.Settings, doc config.Document) (edits []adminapi.Edit) {
	byName := func(a, b place) int { return cmp.Or(cmp.Compare(a.section, b.section), cmp.Compare(a.key, b.key)) }
	for _, at := range slices.SortedFunc(maps.Keys(wanted), byName) {
		edits = append(edits, adminapi.Edit{Scope: view.ScopeOf(at.section), Key: at.key, From: storedValue(doc, at.section, at.key), To: wanted[at]})
	}
	return edits
}

// showStored lists what the store holds now, and marks the values that come from it as ones that an unset removes.
func (f *Fleet) showStored(view *adminapi.Settings, doc config.Document) {
	others := slices.DeleteFunc(view.Stored, func(v adminapi.Stored) bool { return v.Store == f.config.Store })
	stored := view.StoredIn(f.config.Store, doc)
	for i := range stored {
		if stored[i].Value == string(circuit.ForceOpen) {
			stored[i].Previous = f.journal.replaced(stored[i])
		}
	}
	for i, s := range view.Settings {
		levels := storeLevels[f.config.Store]
		from := []string{sectionFor(*view, s.Key), view.Name, view.Group}
		if s.Level == levels[0] {
			from = []string{adminapi.EveryCommand}
		}
		at := slices.IndexFunc(from, func(name string) bool { return storedValue(doc, name, s.Key) == s.Value })
		if at >= 0 && slices.Contains(levels, s.Level) {
			view.Settings[i].SetFor = view.ScopeOf(from[at])
			view.Settings[i].Overridden = s.Overridden || from[at] == view.Name
		}
	}
	view.Stored = slices.Concat(stored, others)
}
