package fleet

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// keeps reports whether c is in this fleet's own store.
func (f *Fleet) keeps(c *adminapi.Change) bool {
	return f.config.Editor != nil && c.Store == f.config.Store
}

// survey reads the settings that a stored change starts from. If no process answers,
// only the scope is known.
func (f *Fleet) survey(ctx context.Context, scope config.Scope) (answers[adminapi.Settings], adminapi.Settings) {
	processes, unresolved := f.current(ctx)
	each := answers[adminapi.Settings]{unresolved: unresolved}
	each.all = askAll(ctx, processes, f.changeWait(), func(ctx context.Context, p *process) (adminapi.Settings, error) {
		return p.readSettings(ctx, scope)
	})
	if len(each.good()) == 0 {
		return each, adminapi.Settings{Scope: scope}
	}
	return each, mergeSettings(each.good())
}

// store makes a change in the fleet's document, and then settles it in the processes.
func (f *Fleet) store(ctx context.Context, action adminapi.Action, r adminapi.ChangeRequest) (none adminapi.Change, _ error) {
	f.storing.Lock()
	defer f.storing.Unlock()
	before, view := f.survey(ctx, r.Scope)
	if err := checkStorable(&r, before, view); err != nil {
		return none, err
	}
	r.Scope, r.Sent = view.Scope, len(before.all)
	doc, edits, err := f.update(ctx, func(doc config.Document) ([]adminapi.Edit, error) {
		var stored []config.Assignment
		for _, v := range view.StoredIn(f.config.Store, doc) {
			stored = append(stored, v.Assignment)
		}
		return plan(r.Intent, view, f.config.Store, doc), r.CheckSeenOverrides(stored)
	})
	c := adminapi.Change{Origin: r.Origin, Action: action, Intent: r.Intent, Store: f.config.Store, Stored: edits, InStore: true}
	switch {
	case len(edits) > 0: // even with an error they may have been made, and the list will tell
		c = f.record(ctx, c, doc)
	case err == nil && (r.StoredOnly || len(before.all) == 0):
		err = adminapi.Refuse(http.StatusUnprocessableEntity, "%s holds nothing of that for %s", f.config.Store, adminapi.ScopeName(r.Scope))
	case err == nil: // only overrides are left to remove
		return f.send(ctx, action, r, before)
	}
	if err != nil {
		return none, err
	}
	return f.spread(ctx, c, r, before, view, doc), nil
}

// checkStorable refuses a change that the processes show to be a mistake.
func checkStorable(r *adminapi.ChangeRequest, each answers[adminapi.Settings], view adminapi.Settings) error {
	if err := each.failure(); err != nil && (isAbsent(err) && r.Values != nil || len(r.Seen) > 0) {
		return err
	}
	if !view.Valid() {
		return nil
	}
	for key, value := range r.Values {
		if view.IsGroup && slices.Contains(view.Members, view.Name) && !isShared(key) && !r.Everywhere {
			return adminapi.Refuse(http.StatusUnprocessableEntity,
				"%s cannot be stored for group %q, since the section of that name is the command's: set it on each command", key, view.Name)
		}
		if view.Find(key).Type == string(config.TypeNames) {
			if err := checkEndpoints(key, value, view); err != nil {
				return err
			}
		}
	}
	return r.CheckSeen(view)
}

func checkEndpoints(key, list string, view adminapi.Settings) error {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name != "none" && !slices.ContainsFunc(view.Endpoints, func(known string) bool { return strings.EqualFold(known, name) }) {
			return adminapi.Refuse(http.StatusUnprocessableEntity, "%s: %s has no endpoint %q: it has %s",
				key, adminapi.ScopeName(view.Scope), name, cmp.Or(adminapi.Some(view.Endpoints, 10), "none"))
		}
	}
	return nil
}

func (f *Fleet) repeatStored(ctx context.Context, c adminapi.Change, r adminapi.ChangeRequest) (adminapi.Change, error) {
	f.storing.Lock()
	defer f.storing.Unlock()
	doc, _, err := f.update(ctx, func(config.Document) ([]adminapi.Edit, error) { return nil, nil })
	if err != nil {
		return adminapi.Change{}, err
	}
	before, view := f.survey(ctx, c.Scope)
	return f.spread(ctx, c, r, before, view, doc), nil
}

// spread settles a stored change in the processes, and records how that went.
func (f *Fleet) spread(ctx context.Context, c adminapi.Change, r adminapi.ChangeRequest, before answers[adminapi.Settings], view adminapi.Settings, doc config.Document) adminapi.Change {
	s := &settling{fleet: f, change: &c, request: r, before: before, doc: doc}
	results := s.run(ctx, s.arrive)
	if differing := s.differing(); len(differing) > 0 {
		// If this fails, the processes stay reported as covered, and the change can be repeated.
		doc, edits, err := f.update(ctx, func(doc config.Document) ([]adminapi.Edit, error) {
			return planExceptions(c.Intent, differing, view, doc), nil
		})
		c.Stored = mergeEdits(c.Stored, edits)
		if err == nil && len(edits) > 0 {
			c.Processes = keepResults(c.Processes, results, false)
			s = &settling{fleet: f, change: new(c), request: r, before: before, doc: doc}
			results = s.run(ctx, s.arrive)
		}
	}
	c.Processes, c.Asked = keepResults(c.Processes, results, false), time.Now()
	return f.record(ctx, c, s.doc)
}

// mergeEdits keeps the first value that each place had.
func mergeEdits(first, later []adminapi.Edit) []adminapi.Edit {
	all := slices.Clone(first)
	for _, e := range later {
		if i := slices.IndexFunc(all, func(other adminapi.Edit) bool { return other.Scope.Name == e.Scope.Name && other.Key == e.Key }); i >= 0 {
			all[i].To = e.To
		} else {
			all = append(all, e)
		}
	}
	return all
}

// keepResults adds the latest results to earlier ones. What was known of a process stays
// known if it does not answer now, and so do the values that it had before the change.
func keepResults(earlier, latest []adminapi.Result, undoing bool) []adminapi.Result {
	for i, r := range latest {
		at := slices.IndexFunc(earlier, func(e adminapi.Result) bool { return e.Process == r.Process })
		if at < 0 {
			continue
		}
		was := earlier[at]
		if was.Fate == adminapi.Undone || was.Fate == adminapi.Arrived && !undoing {
			latest[i] = was
			continue
		}
		if len(r.Overrides) == 0 {
			latest[i].Overrides = was.Overrides
		}
		if undoing {
			latest[i].Effects = was.Effects
		}
	}
	for _, was := range earlier {
		if !slices.ContainsFunc(latest, func(r adminapi.Result) bool { return r.Process == was.Process }) {
			// Nobody has asked it this time. If it still runs, it follows the document.
			if len(was.Overrides) == 0 || was.Fate == adminapi.Undone {
				continue
			}
			was.Fate, was.Reason = adminapi.Uncertain, "it was not asked, and the change had removed its override"
			latest = append(latest, was)
		}
	}
	return latest
}

func (f *Fleet) undoStored(ctx context.Context, c adminapi.Change, ref adminapi.Reference) (none adminapi.Change, _ error) {
	f.storing.Lock()
	defer f.storing.Unlock()
	list, err := f.readList(ctx)
	if err != nil {
		return none, err
	}
	before, _ := f.survey(ctx, c.Scope)
	doc, _, err := f.update(ctx, func(doc config.Document) (back []adminapi.Edit, _ error) {
		for _, e := range list.standing(doc)[c.ID] {
			back = append(back, adminapi.Edit{Scope: e.Scope, Key: e.Key, From: e.To, To: e.From})
		}
		return back, nil
	})
	if err != nil {
		return none, err
	}
	c.InStore, c.Undone = false, cmp.Or(c.Undone, &adminapi.Origin{Time: time.Now(), By: ref.By, Via: ref.Via})
	f.record(ctx, c, doc)
	s := &settling{fleet: f, change: new(c), before: before, doc: doc}
	c.Processes, c.Asked = keepResults(c.Processes, s.run(ctx, s.depart), true), time.Now()
	return f.record(ctx, c, doc), nil
}
