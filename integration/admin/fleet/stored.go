package fleet

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/setting"
)

// settlePoll is how often a process is asked whether it has a stored change yet.
const settlePoll = 100 * time.Millisecond

// store makes an edit in the fleet's document. It then removes the overrides that
// would cover it, and asks each process whether the change is in force.
func (f *Fleet) store(ctx context.Context, e edit) (adminapi.Settings, error) {
	f.storing.Lock()
	defer f.storing.Unlock()
	each, err := f.checkSeen(ctx, e)
	if err != nil {
		return adminapi.Settings{}, err
	}
	view := mergeSettings(each.good())
	if e, err = e.forDocument(view); err != nil {
		return adminapi.Settings{}, err
	}
	doc, writes, err := f.update(ctx, func(doc config.Document) []write { return e.plan(view, doc) })
	if err != nil {
		return adminapi.Settings{}, err
	}
	r := &receipt{stored: true, writes: writes}
	goal := goal{doc: doc, writes: writes, values: e.values}
	outcomes := f.settle(ctx, e.Scope, goal, e.uncover)
	r.undos = undos(outcomes)
	after := settingsAfter(outcomes, view)

	if e.Everywhere && e.values != nil {
		// A command's code wins over the document's defaults, but not over a section of its own.
		doc, writes, err := f.update(ctx, func(doc config.Document) []write { return e.planExceptions(after, doc) })
		if err != nil {
			return adminapi.Settings{}, adminapi.Refuse(http.StatusBadGateway, "the change is stored, but not for the commands that have a value of their own: %v", err)
		}
		if len(writes) > 0 {
			r.writes, goal.doc, goal.everywhere = append(r.writes, writes...), doc, true
			after = settingsAfter(f.settle(ctx, e.Scope, goal, new(receipt).undo), view)
		}
	}
	after.Receipt, after.Reach.Store = f.receipts.add(e, view.Scope, r), f.config.Store
	f.showStored(&after, goal.doc)
	return after, nil
}

func (f *Fleet) undoStored(ctx context.Context, r *receipt) (adminapi.Settings, error) {
	f.storing.Lock()
	defer f.storing.Unlock()
	each, err := f.readSettings(ctx, r.scope)
	if err != nil {
		return adminapi.Settings{}, err
	}
	doc, writes, err := f.update(ctx, func(config.Document) []write { return reversed(r.writes) })
	if err != nil {
		return adminapi.Settings{}, err
	}
	after := settingsAfter(f.settle(ctx, r.scope, goal{doc: doc, writes: writes}, r.undo), mergeSettings(each.good()))
	after.Reach.Store = f.config.Store
	f.showStored(&after, doc)
	return after, nil
}

// forDocument checks the edit, and spells its keys and values as the document does.
func (e edit) forDocument(view adminapi.Settings) (_ edit, err error) {
	if e.values != nil {
		if e.values, err = canonical(e.values); err != nil {
			return e, err
		}
	}
	e.keys = slices.Clone(e.keys)
	for i, name := range e.keys {
		key, err := setting.Lookup(name)
		if err != nil {
			return e, adminapi.Refuse(http.StatusUnprocessableEntity, "%v", err)
		}
		e.keys[i] = key.Name
	}
	for key := range e.values {
		if view.IsGroup && slices.Contains(view.Members, view.Name) && !view.Find(key).Shared {
			return e, adminapi.Refuse(http.StatusUnprocessableEntity,
				"%s cannot be stored for group %q, since the section of that name is the command's: set it on each command", key, view.Name)
		}
	}
	return e, nil
}

// plan returns the writes that make the edit in doc.
func (e edit) plan(view adminapi.Settings, doc config.Document) (writes []write) {
	var cleared []string
	if e.values == nil {
		cleared = []string{view.Name}
	}
	if e.Everywhere {
		cleared = append(cleared, within(view, doc)...)
	}
	// Under a name that is a command's too, only the shared keys are the group's.
	namesake := view.IsGroup && !e.Everywhere && slices.Contains(view.Members, view.Name)
	named := e.named()
	for _, name := range cleared {
		for key, value := range section(doc, name) {
			if (len(named) == 0 || slices.Contains(named, key)) && (!namesake || view.Find(key).Shared) {
				writes = append(writes, write{name, key, value, ""})
			}
		}
	}
	for key, value := range e.values {
		name := sectionFor(view, key)
		writes = append(writes, write{name, key, section(doc, name)[key], value})
	}
	return writes
}

// planExceptions returns the writes that give the edit's values to the commands that still differ.
func (e edit) planExceptions(view adminapi.Settings, doc config.Document) (writes []write) {
	for key, value := range e.values {
		for _, name := range view.Find(key).Differing {
			writes = append(writes, write{name, key, section(doc, name)[key], value})
		}
	}
	return writes
}

// uncover is the step that removes a process's overrides of the edit's keys. It
// sends nothing if there are none, so a process that takes no changes can be reached.
func (e edit) uncover(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
	named := e.named()
	covers := func(o config.Assignment) bool {
		inScope := o.Scope == now.Scope || o.Scope.Name != everyCommand && (e.Everywhere || now.IsGroup && now.Find(o.Key).Shared)
		return inScope && (len(named) == 0 || slices.Contains(named, o.Key))
	}
	if !slices.ContainsFunc(overridesOf(now), covers) {
		return outcome{settings: now}, nil
	}
	return edit{ChangeRequest: adminapi.ChangeRequest{Scope: e.Scope, Everywhere: e.Everywhere}, keys: named}.apply(ctx, p, now)
}

// goal is what a process shows once it has a stored change.
type goal struct {
	doc        config.Document
	writes     []write
	values     map[string]string // that must be in force
	everywhere bool              // and in every command within the scope
}

// settle runs a step in every process, and gives each some time to reach the goal.
func (f *Fleet) settle(ctx context.Context, scope config.Scope, g goal, first step) answers[outcome] {
	patience := 3 * f.config.Wait
	return f.change(ctx, scope, patience+f.config.Wait, func(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
		o, err := first(ctx, p, now)
		for began := time.Now(); err == nil; {
			lag, final := f.lag(o.settings, g)
			if lag == nil || final || time.Since(began) > patience {
				return o, lag
			}
			_ = clock.Sleep(ctx, settlePoll) // the request fails if ctx has ended
			o.settings, err = p.readSettings(ctx, scope)
		}
		return o, err
	})
}

// lag says what keeps a process from the goal, and whether waiting cannot help.
func (f *Fleet) lag(now adminapi.Settings, g goal) (_ error, final bool) {
	behind := func(s adminapi.Setting) error {
		return adminapi.Refuse(http.StatusConflict, "%s is still %s, from level %q: does it watch the document in %s?", s.Key, s.Value, s.Level, f.config.Store)
	}
	for _, key := range slices.Sorted(maps.Keys(g.values)) {
		switch s := now.Find(key); {
		case s.Key == "":
			return adminapi.Refuse(http.StatusConflict, "its release does not have the key %s", key), true
		case s.Value != g.values[key] && s.SetFor.Name != "":
			return adminapi.Refuse(http.StatusConflict, "%s is still %s, by an override for %q", key, s.Value, s.SetFor.Name), true
		case s.Value != g.values[key]:
			return behind(s), false
		case g.everywhere && len(s.Differing) > 0:
			return adminapi.Refuse(http.StatusConflict, "%s still has another value in %s", key, s.Differing[0]), false
		}
	}
	for _, w := range g.writes {
		s := now.Find(w.key)
		gives := func(name string) bool { return section(g.doc, name)[w.key] == s.Value }
		lacksRestored := w.after != "" && w.section == sectionFor(now, w.key) && s.Value != w.after && s.SetFor.Name == "" && !s.Overridden
		keepsRemoved := f.isStored(s) && s.Value == w.before && !slices.ContainsFunc(append(around(now), now.Members...), gives)
		if lacksRestored || keepsRemoved {
			return behind(s), false
		}
	}
	return nil, false
}
