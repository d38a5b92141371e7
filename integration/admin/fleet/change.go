package fleet

import (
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

const everyCommand = "*"

// edit is a set, if it has values, or else an unset.
type edit struct {
	adminapi.ChangeRequest
	values map[string]string
	keys   []string
}

// outcome is a change in one process. Its settings are the last that were read,
// even if the change failed.
type outcome struct {
	settings adminapi.Settings
	undo     step // nil if nothing is to be undone
}

// step changes one process, whose settings have just been read.
type step func(ctx context.Context, p *process, now adminapi.Settings) (outcome, error)

// Set overrides keys in every process, or stores them for the fleet.
func (f *Fleet) Set(ctx context.Context, r adminapi.SetRequest) (adminapi.Settings, error) {
	if len(r.Values) == 0 {
		return adminapi.Settings{}, adminapi.ErrNoValues
	}
	return f.edit(ctx, edit{ChangeRequest: r.ChangeRequest, values: r.Values})
}

// Unset removes overrides from every process, and values that are stored for the fleet.
func (f *Fleet) Unset(ctx context.Context, r adminapi.UnsetRequest) (adminapi.Settings, error) {
	return f.edit(ctx, edit{ChangeRequest: r.ChangeRequest, keys: r.Keys})
}

// Reset closes the circuits of a command or group in every process.
func (f *Fleet) Reset(ctx context.Context, r adminapi.ResetRequest) (adminapi.Settings, error) {
	return conclude(f.change(ctx, r.Scope, f.changeWait(), func(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
		if p.known().isOld() {
			return resetOld(ctx, p, r.Scope, now)
		}
		return postChange(ctx, p, adminapi.PathReset, r)
	}))
}

// changeWait is longer than a read's, since to give up leaves the outcome unknown.
func (f *Fleet) changeWait() time.Duration { return 2 * f.config.Wait }

func (f *Fleet) edit(ctx context.Context, e edit) (_ adminapi.Settings, err error) {
	if e.Seen, err = canonical(e.Seen); err != nil {
		return adminapi.Settings{}, err
	}
	if f.config.Editor != nil && !e.Temporary {
		return f.store(ctx, e)
	}
	var shown answers[adminapi.Settings]
	if len(e.Seen) > 0 {
		if shown, err = f.checkSeen(ctx, e); err != nil {
			return adminapi.Settings{}, err
		}
	}
	outcomes := f.change(ctx, e.Scope, f.changeWait(), func(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
		own := e
		own.Seen = seenIn(p, shown, e.Seen)
		return own.apply(ctx, p, now)
	})
	after, err := conclude(outcomes)
	if err == nil {
		after.Receipt = f.receipts.add(e, after.Scope, &receipt{undos: undos(outcomes)})
		f.showStored(&after, f.peek(ctx))
	}
	return after, err
}

// canonical writes keys and values as the settings show them.
func canonical(typed map[string]string) (map[string]string, error) {
	values, err := config.ParseValues(typed)
	if err != nil {
		return nil, adminapi.Refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return maps.Collect(values.All()), nil
}

// checkSeen compares what the caller saw with the fleet's most common values.
func (f *Fleet) checkSeen(ctx context.Context, e edit) (answers[adminapi.Settings], error) {
	each, err := f.readSettings(ctx, e.Scope)
	if err != nil {
		return each, err
	}
	return each, compareSeen(mergeSettings(each.good()), e.Seen)
}

// compareSeen takes the values in seen to be written as the settings show them.
func compareSeen(now adminapi.Settings, seen map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		if value := now.Find(key).Value; value != seen[key] {
			return adminapi.Refuse(http.StatusConflict, "the settings have changed meanwhile: %.128s is now %s, not %.128s", key, value, seen[key])
		}
	}
	return nil
}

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

// apply is the step that makes the edit an override.
func (e edit) apply(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
	switch {
	case p.known().isOld():
		return e.applyOld(ctx, p, now)
	case e.values != nil:
		return postChange(ctx, p, adminapi.PathSet, adminapi.SetRequest{ChangeRequest: e.ChangeRequest, Values: e.values})
	}
	return postChange(ctx, p, adminapi.PathUnset, adminapi.UnsetRequest{ChangeRequest: e.ChangeRequest, Keys: e.keys})
}

func postChange[R any](ctx context.Context, p *process, path string, request R) (outcome, error) {
	after, err := post[adminapi.Settings](ctx, p, path, request)
	o := outcome{settings: after}
	if after.Receipt != nil {
		o.undo = func(ctx context.Context, p *process, _ adminapi.Settings) (outcome, error) {
			return postChange(ctx, p, adminapi.PathUndo, after.Receipt)
		}
	}
	if after.Reach != nil && len(after.Reach.Missed) > 0 { // the address is itself a fleet's dashboard
		first := after.Reach.Missed[0]
		err = adminapi.Refuse(http.StatusConflict, "it missed %d of its processes, such as %s: %s", len(after.Reach.Missed), first.Process, first.Error)
	}
	return o, err
}

var errTwin = errors.New("the process has another address too")

// change runs a step in every process, each at its own pace. It looks the addresses
// up first, so that it reaches a process that has only just started.
func (f *Fleet) change(ctx context.Context, scope config.Scope, wait time.Duration, apply step) answers[outcome] {
	if time.Since(f.started) > f.config.Wait {
		lookup, cancel := context.WithTimeout(ctx, f.config.Wait)
		f.lookUp(lookup)
		cancel()
	}
	processes, unresolved := f.members()
	var instances sync.Map
	all := askAll(ctx, processes, wait, func(ctx context.Context, p *process) (outcome, error) {
		now, err := p.readSettings(ctx, scope)
		if err != nil {
			return outcome{}, err
		}
		instance := p.known().instance
		if _, again := instances.LoadOrStore(instance, true); again && instance != "" {
			return outcome{}, errTwin
		}
		o, err := apply(ctx, p, now)
		if !o.settings.Valid() {
			o.settings = now
		}
		return o, err
	})
	for _, p := range processes {
		p.forget()
	}
	return answers[outcome]{slices.DeleteFunc(all, func(a answer[outcome]) bool { return errors.Is(a.err, errTwin) }), unresolved}
}

// conclude returns the settings after a change, or an error if it was made nowhere.
func conclude(outcomes answers[outcome]) (adminapi.Settings, error) {
	if len(outcomes.good()) == 0 && len(undos(outcomes)) == 0 {
		return adminapi.Settings{}, outcomes.failure()
	}
	return settingsAfter(outcomes, adminapi.Settings{}), nil
}

// settingsAfter merges the settings that a change has left. If none were read it uses otherwise.
func settingsAfter(outcomes answers[outcome], otherwise adminapi.Settings) adminapi.Settings {
	var each []answer[adminapi.Settings]
	for _, a := range outcomes.all {
		if a.value.settings.Valid() {
			each = append(each, answer[adminapi.Settings]{process: a.process, value: a.value.settings})
		}
	}
	after := otherwise
	if len(each) > 0 {
		after = mergeSettings(each)
	}
	after.Reach = outcomes.reach()
	return after
}

// undos returns, by the name of its process, each step that takes a change back.
func undos(outcomes answers[outcome]) map[string]step {
	steps := make(map[string]step)
	for _, a := range outcomes.all {
		if a.value.undo != nil {
			steps[a.name] = a.value.undo
		}
	}
	return steps
}
