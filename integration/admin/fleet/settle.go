package fleet

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
)

// settlePoll is how often a process is asked whether it has a stored change yet.
const settlePoll = 100 * time.Millisecond

// settling follows a stored change, or its undo, into the processes. An override that
// would cover the change is removed only where the stored value has arrived.
type settling struct {
	fleet   *Fleet
	change  *adminapi.Change // read only
	request adminapi.ChangeRequest
	before  answers[adminapi.Settings] // read before the document was edited
	doc     config.Document            // as it was left

	mu      sync.Mutex
	differs map[place]bool // the commands that keep another value than a change for everywhere has
}

// run returns the result of a step in each process.
func (s *settling) run(ctx context.Context, settle func(context.Context, *process, adminapi.Settings) (adminapi.Result, error)) (results []adminapi.Result) {
	processes, unresolved := s.fleet.members()
	each := s.fleet.each(ctx, processes, s.change.Scope, s.patience()+s.fleet.changeWait(), func(ctx context.Context, p *process, now adminapi.Settings) (adminapi.Change, error) {
		result, err := settle(ctx, p, now)
		return adminapi.Change{Processes: []adminapi.Result{result}}, err
	})
	for _, a := range each.all {
		// A process that does not answer may well follow the document.
		result := adminapi.Result{Fate: adminapi.Uncertain}
		switch {
		case a.err == nil:
			result = a.value.Processes[0]
		case isAbsent(a.err):
			result.Fate, result.Reason = adminapi.Unchanged, "it has no command or group of that name yet"
		default:
			result.Reason = errorText(a.err)
		}
		result.Process = a.name
		results = append(results, result)
	}
	for _, miss := range unresolved {
		results = append(results, adminapi.Result{Process: miss.Process, Fate: adminapi.Uncertain, Reason: miss.Error})
	}
	return results
}

func (s *settling) patience() time.Duration { return min(3*s.fleet.config.Wait, requestTimeout) }

// await reads p's settings until none of the change's edits lags there, or time is up.
func (s *settling) await(ctx context.Context, p *process, now adminapi.Settings, lags func(e adminapi.Edit, has string) bool) (_ adminapi.Settings, arrived bool, err error) {
	for began := time.Now(); err == nil; now, err = p.readSettings(ctx, s.change.Scope) {
		has := make(map[place]string)
		for _, v := range now.Stored {
			if v.Store == s.change.Store {
				has[place{v.Scope.Name, v.Key}] = v.Value
			}
		}
		sections := now.Sections(s.doc)
		arrived = !slices.ContainsFunc(s.change.Stored, func(e adminapi.Edit) bool {
			value := has[place{e.Scope.Name, e.Key}]
			listed := value != "" || slices.Contains(sections, e.Scope.Name) // it may lack a member that others have
			return listed && value != storedValue(s.doc, e.Scope.Name, e.Key) && lags(e, value)
		})
		if arrived || time.Since(began) > s.patience() {
			break
		}
		_ = clock.Sleep(ctx, settlePoll) // the request fails if ctx has ended
	}
	return now, arrived, err
}

func (s *settling) effects(p *process, now adminapi.Settings) []adminapi.Effect {
	before, keys := now, s.change.Named()
	if i := slices.IndexFunc(s.before.all, func(a answer[adminapi.Settings]) bool { return a.process == p && a.err == nil }); i >= 0 {
		before = s.before.all[i].value
	}
	for _, e := range s.change.Stored {
		keys = append(keys, e.Key)
	}
	return adminapi.Effects(before, now, keys)
}

// liftID is that of the change which removes the overrides that cover a stored one.
func liftID(id string) string { return id[:min(len(id), 59)] + "-lift" }

// arrive waits for the change in p, and then removes the overrides that cover it.
func (s *settling) arrive(ctx context.Context, p *process, now adminapi.Settings) (result adminapi.Result, _ error) {
	now, arrived, err := s.await(ctx, p, now, func(adminapi.Edit, string) bool { return true })
	if err != nil || !arrived {
		return adminapi.Result{Fate: adminapi.Missed, Reason: fmt.Sprintf(
			"the stored value had not arrived when it was last asked, so it has kept its overrides; does it watch this document in %s?", s.change.Store)}, err
	}
	if s.mustLift(now) {
		lift := adminapi.ChangeRequest{
			Origin:        s.change.Origin,
			Intent:        adminapi.Intent{Scope: s.change.Scope, Keys: s.change.Named(), Everywhere: s.change.Everywhere, PartOf: s.change.ID},
			SeenOverrides: s.request.SeenOverrides, Temporary: true, Repeated: s.request.Repeated,
		}
		lift.ID = liftID(s.change.ID)
		after, err := post[adminapi.Changed](ctx, p, adminapi.Unset.Path(), lift)
		if isRefusal(err) {
			return adminapi.Result{Fate: adminapi.Hidden, Reason: "an override covers it, and could not be removed: " + errorText(err)}, nil
		} else if err != nil {
			return result, err
		}
		now = after.Settings
		for _, r := range after.Change.Processes {
			result.Overrides = r.Overrides
		}
	}
	result.Fate, result.Effects = adminapi.Arrived, s.effects(p, now)
	if result.Reason = s.cover(now); result.Reason != "" {
		result.Fate = adminapi.Hidden
	}
	return result, nil
}

// mustLift reports whether the process has overrides to remove. It has none if the stored
// value would not be in force without them. Nothing is sent if there are none, so a
// process that takes no changes can be reached.
func (s *settling) mustLift(now adminapi.Settings) bool {
	for key, value := range s.change.Values {
		if v := now.Find(key); v.Overridden && v.Uncovered != "" && v.Uncovered != value {
			return false
		}
	}
	return !s.request.StoredOnly && slices.ContainsFunc(now.Overrides, func(o config.Assignment) bool {
		return s.change.Touches(o.Key) && (o.Scope == now.Scope || isWithin(now, o.Scope) && (s.change.Everywhere || now.IsGroup && isShared(o.Key)))
	})
}

// cover says what keeps a value that has arrived from being in force, if anything does.
func (s *settling) cover(now adminapi.Settings) (reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.change.Values)) {
		switch v := now.Find(key); {
		case v.Value != s.change.Values[key] && v.SetFor.Name != "":
			reason = fmt.Sprintf("%s is still %s, by an override for %s", key, v.Value, adminapi.ScopeName(v.SetFor))
		case v.Value != s.change.Values[key]:
			reason = fmt.Sprintf("%s is still %s, from the level %q", key, v.Value, v.Level)
		case s.change.Everywhere && len(v.Differing) > 0:
			reason = fmt.Sprintf("%s has another value in %s", key, adminapi.Some(v.Differing, 3))
			if s.differs == nil {
				s.differs = make(map[place]bool)
			}
			for _, name := range v.Differing {
				s.differs[place{name, key}] = true
			}
		}
	}
	return reason
}

func (s *settling) differing() map[place]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.differs)
}

// depart gives p back the overrides that the change removed, and waits for the undo to arrive.
func (s *settling) depart(ctx context.Context, p *process, now adminapi.Settings) (adminapi.Result, error) {
	now, err := s.putBack(ctx, p, now)
	if isRefusal(err) {
		return adminapi.Result{Fate: adminapi.Arrived, Reason: "its override could not be put back: " + errorText(err)}, nil
	} else if err != nil {
		return adminapi.Result{}, err
	}
	now, gone, err := s.await(ctx, p, now, func(e adminapi.Edit, has string) bool { return has == e.To })
	if !gone {
		return adminapi.Result{Fate: adminapi.Arrived, Reason: "the undo had not arrived when it was last asked"}, err
	}
	return adminapi.Result{Fate: adminapi.Undone, Restored: s.effects(p, now)}, err
}

// putBack undoes the removal of p's overrides, and returns its settings. It asks even
// if nothing seems removed, since p then refuses a removal that is still on its way.
func (s *settling) putBack(ctx context.Context, p *process, now adminapi.Settings) (adminapi.Settings, error) {
	id := liftID(s.change.ID)
	after, err := p.undo(ctx, adminapi.Reference{ID: id, By: s.change.Undone.By, Via: s.change.Undone.Via})
	if !isRefusal(err) {
		return after.Settings, err
	}
	if status := adminapi.StatusOf(err); status == http.StatusNotFound || status == http.StatusConflict {
		return now, nil
	}
	// A process that takes no changes may have nothing to put back.
	lifted, unknown := get[adminapi.Changes](ctx, p, adminapi.PathChanges, adminapi.ChangeQuery{ID: id, Limit: 1}.Values())
	if unknown != nil || len(lifted.Changes) == 0 || !lifted.Changes[0].CanUndo {
		return now, unknown
	}
	return now, err
}
