package fleet

import (
	"context"
	"math"
	"net/http"
	"slices"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/check"
)

// This file speaks to processes of the first release, which a fleet has during a
// rolling upgrade. Their API refuses every field of a change but name, values and
// keys, and has no undo.

// estimateOutcomes gives counts for a process that sends only recent rates.
func estimateOutcomes(recent map[string]float64) adminapi.Outcomes {
	const seconds = 7.5 // the mean length of "recent"
	count := func(kind events.Kind) uint64 { return uint64(math.Ceil(max(recent[kind.String()], 0) * seconds)) }
	return adminapi.Outcomes{
		Succeeded: count(events.CallSucceeded), Covered: count(events.CallDegraded),
		Failed: count(events.CallFailed), Canceled: count(events.CallCanceled),
	}
}

// overridesOf also finds those of a process that does not list them.
func overridesOf(s adminapi.Settings) []config.Assignment {
	if len(s.Overrides) > 0 {
		return s.Overrides
	}
	var all []config.Assignment
	for _, key := range s.Settings {
		if key.Overridden {
			all = append(all, config.Assignment{Scope: s.Scope, Key: key.Key, Value: key.Value})
		}
	}
	return all
}

var errOldGroup = adminapi.Refuse(http.StatusUnprocessableEntity, "its old admin API cannot tell the group from the command of the same name")

func resetOld(ctx context.Context, p *process, scope config.Scope, now adminapi.Settings) (outcome, error) {
	if scope.IsGroup && now.Group != scope.Name {
		return outcome{}, errOldGroup
	}
	return postChange(ctx, p, adminapi.PathReset, adminapi.ResetRequest{Scope: config.Scope{Name: scope.Name}})
}

// applyOld checks here what a later release checks itself, so another change can come between.
func (e edit) applyOld(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
	if e.IsGroup && !now.IsGroup && !e.reachesGroupOf(now) {
		return outcome{}, errOldGroup
	}
	if err := compareSeen(now, e.Seen); err != nil {
		return outcome{}, err
	}
	o, err := changeOld(ctx, p, e.Name, e.values, e.keys)
	if err != nil {
		return o, err
	}
	o.undo = undoOld(e.Name, now, o.settings)
	if e.Everywhere && (e.Name == everyCommand || now.IsGroup) {
		err = adminapi.Refuse(http.StatusConflict, "it has the change, but its old admin API cannot also remove the overrides within %q", e.Name)
	}
	return o, err
}

// reachesGroupOf reports whether the edit does to the group what it would do through this member.
func (e edit) reachesGroupOf(member adminapi.Settings) bool {
	isOwn := func(key string) bool { return !member.Find(check.Fold(key)).Shared }
	return member.Group == e.Name && len(e.named()) > 0 && !slices.ContainsFunc(e.named(), isOwn)
}

func changeOld(ctx context.Context, p *process, name string, values map[string]string, keys []string) (outcome, error) {
	bare := adminapi.ChangeRequest{Scope: config.Scope{Name: name}}
	if values != nil {
		return postChange(ctx, p, adminapi.PathSet, adminapi.SetRequest{ChangeRequest: bare, Values: values})
	}
	return postChange(ctx, p, adminapi.PathUnset, adminapi.UnsetRequest{ChangeRequest: bare, Keys: keys})
}

// undoOld returns the step that gives each key that changed its earlier override, or none.
func undoOld(name string, before, after adminapi.Settings) step {
	var unset []string
	set, seen := make(map[string]string), make(map[string]string)
	for _, was := range before.Settings {
		is := after.Find(was.Key)
		if is.Value == was.Value && is.Overridden == was.Overridden {
			continue
		}
		seen[was.Key] = is.Value
		if was.Overridden {
			set[was.Key] = was.Value
		} else {
			unset = append(unset, was.Key)
		}
	}
	return func(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
		o, err := outcome{settings: now}, compareSeen(now, seen)
		if err == nil && len(set) > 0 {
			o, err = changeOld(ctx, p, name, set, nil)
		}
		if err == nil && len(unset) > 0 {
			o, err = changeOld(ctx, p, name, nil, unset)
		}
		return o, err
	}
}
