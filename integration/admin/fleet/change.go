package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// step changes one process, whose settings have just been read, and returns its
// record of the change.
type step func(ctx context.Context, p *process, now adminapi.Settings) (adminapi.Change, error)

// Change implements [adminapi.API]. With an Editor it stores a Set or an Unset for
// the fleet. Otherwise it sends the change to every process.
func (f *Fleet) Change(ctx context.Context, action adminapi.Action, r adminapi.ChangeRequest) (none adminapi.Change, _ error) {
	if err := r.Prepare(action); err != nil {
		return none, err
	}
	f.sign(&r.Origin)
	if f.journal.has(r.ID) && action.IsEdit() {
		return f.Repeat(ctx, adminapi.Reference{ID: r.ID})
	}
	if f.config.Editor != nil && action.IsEdit() && !r.Temporary {
		return f.store(ctx, action, r)
	}
	var shown answers[adminapi.Settings]
	if len(r.Seen) > 0 || r.SeenOverrides != nil {
		shown = f.readSettings(ctx, r.Scope)
		if err := shown.failure(); err != nil {
			return none, err
		}
		if err := r.CheckSeen(mergeSettings(shown.good())); err != nil {
			return none, err
		}
	}
	return f.send(ctx, action, r, shown)
}

// send makes the change in every process that does not have it yet.
func (f *Fleet) send(ctx context.Context, action adminapi.Action, r adminapi.ChangeRequest, shown answers[adminapi.Settings]) (adminapi.Change, error) {
	processes, unresolved := f.current(ctx)
	r.Sent = max(r.Sent, len(processes))
	results := f.each(ctx, processes, r.Scope, f.changeWait(), func(ctx context.Context, p *process, _ adminapi.Settings) (adminapi.Change, error) {
		own := r
		own.Seen = seenIn(p, shown, r.Seen)
		after, err := post[adminapi.Changed](ctx, p, action.Path(), own)
		return after.Change, err
	})
	results.unresolved = unresolved
	c := adminapi.Change{Origin: r.Origin, Action: action, Intent: r.Intent}
	mayBeMade := r.Repeated || slices.ContainsFunc(results.all, func(a answer[adminapi.Change]) bool { return a.err == nil || isUncertain(a.err) })
	if !mayBeMade {
		return adminapi.Change{}, results.failure()
	}
	return f.journal.noteSent(c, results), nil
}

// changeWait is longer than a read's, since to give up leaves the outcome unknown.
func (f *Fleet) changeWait() time.Duration { return 2 * f.config.Wait }

// seenIn returns the values that p must still have. A process that differs is held
// to its own, or it could never be brought back into line.
func seenIn(p *process, shown answers[adminapi.Settings], seen map[string]string) map[string]string {
	own := maps.Clone(seen)
	for _, a := range shown.all {
		if a.process != p {
			continue
		}
		for key := range seen {
			if value := a.value.Find(key).Value; value != "" {
				own[key] = value
			}
		}
	}
	return own
}

// current looks the addresses up first, so that a change reaches a process that has only just started.
func (f *Fleet) current(ctx context.Context) ([]*process, []adminapi.Miss) {
	if time.Since(f.started) > f.config.Wait {
		lookup, cancel := context.WithTimeout(ctx, f.config.Wait)
		defer cancel()
		f.lookUp(lookup)
	}
	return f.members()
}

var errTwin = errors.New("the process has another address too")

// each runs a step in the processes, each at its own pace. It reads their settings
// first, so that a frozen one is not left a change to make whenever it wakes.
func (f *Fleet) each(ctx context.Context, processes []*process, scope config.Scope, wait time.Duration, apply step) answers[adminapi.Change] {
	var instances sync.Map
	all := askAll(ctx, processes, wait, func(ctx context.Context, p *process) (adminapi.Change, error) {
		now, err := p.readSettings(ctx, scope)
		if err != nil {
			return adminapi.Change{}, err
		}
		if _, again := instances.LoadOrStore(p.known().instance, true); again {
			return adminapi.Change{}, errTwin
		}
		return apply(ctx, p, now)
	})
	f.forget()
	return answers[adminapi.Change]{all: withoutTwins(all)}
}

// withoutTwins keeps a process's result under the first of its names, as a read does.
func withoutTwins(all []answer[adminapi.Change]) (kept []answer[adminapi.Change]) {
	first := make(map[string]*process)
	for _, a := range all {
		instance := a.known().instance
		if errors.Is(a.err, errTwin) {
			first[instance] = cmp.Or(first[instance], a.process)
		} else {
			a.process = cmp.Or(first[instance], a.process)
			kept = append(kept, a)
		}
	}
	return kept
}

// find returns a change as it now stands.
func (f *Fleet) find(ctx context.Context, id string) (adminapi.Change, error) {
	f.forget()
	list, err := f.Changes(ctx, adminapi.ChangeQuery{ID: id, Limit: 1})
	switch {
	case len(list.Changes) > 0:
		return list.Changes[0], nil
	case err == nil && len(list.Missed) > 0:
		err = adminapi.Refuse(http.StatusBadGateway, "the change %.64q is not known to those that answer; %s: %s", id, list.Missed[0].Process, list.Missed[0].Error)
	}
	return adminapi.Change{}, cmp.Or(err, adminapi.UnknownChange(id))
}

// Repeat implements [adminapi.API].
func (f *Fleet) Repeat(ctx context.Context, ref adminapi.Reference) (adminapi.Change, error) {
	c, err := f.find(ctx, ref.ID)
	if err = cmp.Or(err, c.CheckRepeat()); err != nil || !c.CanRepeat {
		return c, err
	}
	r := adminapi.ChangeRequest{Origin: c.Origin, Intent: c.Intent, Repeated: true}
	if f.keeps(&c) {
		return f.repeatStored(ctx, c, r)
	}
	r.Temporary = c.Store == ""
	return f.send(ctx, c.Action, r, answers[adminapi.Settings]{})
}

// Undo implements [adminapi.API]. It asks every process, also one that seems not to have
// the change: that one then refuses the change if it is still on its way.
func (f *Fleet) Undo(ctx context.Context, ref adminapi.Reference) (adminapi.Change, error) {
	ref.By, ref.Via = cmp.Or(ref.By, f.config.By), cmp.Or(ref.Via, f.config.Via)
	c, unknown := f.find(ctx, ref.ID)
	if unknown == nil {
		if err := c.CheckUndo(); err != nil {
			return c, err
		}
		if f.keeps(&c) {
			return f.undoStored(ctx, c, ref)
		}
	}
	processes, unresolved := f.current(ctx)
	results := answers[adminapi.Change]{unresolved: unresolved}
	results.all = distinct(askAll(ctx, processes, f.changeWait(), func(ctx context.Context, p *process) (adminapi.Change, error) {
		after, err := p.undo(ctx, ref)
		return after.Change, err
	}))
	if good := results.good(); unknown != nil && len(good) == 0 {
		return adminapi.Change{}, unknown
	} else if unknown != nil {
		c = good[0].value
	} else if len(good) == 0 && !slices.ContainsFunc(results.all, func(a answer[adminapi.Change]) bool { return isAbsent(a.err) || isUncertain(a.err) }) {
		return adminapi.Change{}, results.failure()
	}
	c.Undone = cmp.Or(c.Undone, &adminapi.Origin{Time: time.Now(), By: ref.By, Via: ref.Via})
	return f.journal.noteUndone(c, results), nil
}

// undo goes on after ctx has ended, so that a slow process still gets it.
func (p *process) undo(ctx context.Context, ref adminapi.Reference) (adminapi.Changed, error) {
	markSent(ctx)
	return post[adminapi.Changed](p.ctx, p, adminapi.PathUndo, ref)
}

// sign completes the origin of a change.
func (f *Fleet) sign(o *adminapi.Origin) {
	o.Complete()
	o.By, o.Via = cmp.Or(o.By, f.config.By), cmp.Or(o.Via, f.config.Via)
}
