package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// withJournal runs use while nobody else has the journal. It hands the journal over
// through a channel, so that a request can give up waiting for a slow observer of
// the change before it.
func withJournal[T any](ctx context.Context, p *process, use func(*journal) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case j := <-p.journal:
		defer func() { p.journal <- j }()
		answer, err := use(j)
		return answer, refusal(err)
	case <-ctx.Done():
		return none, adminapi.Refuse(http.StatusServiceUnavailable, "another change is still being made: an observer of the registry's events may be stuck")
	}
}

// Changes implements [adminapi.API].
func (p *process) Changes(ctx context.Context, q adminapi.ChangeQuery) (adminapi.Changes, error) {
	return withJournal(ctx, p, func(j *journal) (adminapi.Changes, error) {
		list := adminapi.Changes{Changes: []adminapi.Change{}, Since: j.since, Started: p.history.began}
		matched := slices.DeleteFunc(slices.Clone(j.records), func(r *record) bool { return !q.Matches(&r.change) })
		slices.SortStableFunc(matched, func(a, b *record) int { return a.change.Time.Compare(b.change.Time) })
		list.More, matched = len(matched) > q.Limit, matched[max(len(matched)-q.Limit, 0):]
		standing := j.standing()
		for _, r := range slices.Backward(matched) {
			list.Changes = append(list.Changes, r.describe(standing[r]))
		}
		return list, nil
	})
}

// Change implements [adminapi.API].
func (p *process) Change(ctx context.Context, action adminapi.Action, r adminapi.ChangeRequest) (adminapi.Change, error) {
	if err := r.Prepare(action); err != nil {
		return adminapi.Change{}, err
	}
	return withJournal(ctx, p, func(j *journal) (adminapi.Change, error) {
		made := j.find(r.ID)
		if made == nil {
			var err error
			if made, err = p.apply(ctx, j, action, &r); err != nil {
				return adminapi.Change{}, err
			}
			j.add(made)
		}
		return made.describe(j.standing()[made]), nil
	})
}

func (p *process) apply(ctx context.Context, j *journal, action adminapi.Action, r *adminapi.ChangeRequest) (*record, error) {
	before, err := p.Settings(ctx, r.Scope)
	if err != nil {
		return nil, err
	}
	if r.StoredOnly {
		return nil, adminapi.Refuse(http.StatusUnprocessableEntity, "a process cannot change what is stored: use resilient with --etcd or --redis")
	}
	r.Scope = before.Scope
	made := newRecord(r.Origin, action, r.Intent)
	if action == adminapi.Reset {
		return made, p.reg.ResetCircuit(before.Members[0]) // the group's own name may be that of a command elsewhere
	}
	if err := cmp.Or(j.admit(r), r.CheckSeen(before)); err != nil {
		return nil, err
	}
	receipt, err := p.reg.Change(config.Change{
		Scope: r.Scope, Set: r.Values, Unset: r.Keys, UnsetAll: len(r.Named()) == 0, Everywhere: r.Everywhere, Seen: r.Seen,
	})
	if err != nil {
		return nil, err
	}
	made.edits = editsOf(receipt)
	made.result.Effects = p.effects(ctx, before, made)
	return made, nil
}

func newRecord(origin adminapi.Origin, action adminapi.Action, in adminapi.Intent) *record {
	origin.Complete()
	origin.Sent = max(origin.Sent, 1)
	return &record{change: adminapi.Change{Origin: origin, Action: action, Intent: in}}
}

// effects compares the values of the record's keys with those that were in force before.
func (p *process) effects(ctx context.Context, before adminapi.Settings, r *record) []adminapi.Effect {
	keys := r.change.Named()
	for _, e := range r.edits {
		keys = append(keys, e.key)
	}
	after, _ := p.Settings(ctx, before.Scope) // a name is never removed
	return adminapi.Effects(before, after, keys)
}

// Undo implements [adminapi.API].
func (p *process) Undo(ctx context.Context, ref adminapi.Reference) (adminapi.Change, error) {
	return withJournal(ctx, p, func(j *journal) (none adminapi.Change, _ error) {
		r := j.find(ref.ID)
		if r == nil {
			j.bar(ref.ID)
			return none, adminapi.UnknownChange(ref.ID)
		}
		standing := j.standing()[r]
		if c := r.describe(standing); c.Undone != nil || !c.CanUndo {
			return c, c.CheckUndo()
		}
		before, _ := p.Settings(ctx, r.change.Scope) // a name is never removed
		if err := j.revert(standing); err != nil {
			return none, err
		}
		r.change.Undone, r.result.Restored = &adminapi.Origin{Time: time.Now(), By: ref.By, Via: ref.Via}, p.effects(ctx, before, r)
		return r.describe(nil), nil
	})
}

// Repeat implements [adminapi.API]. A change that this process knows of has not missed it.
func (p *process) Repeat(ctx context.Context, ref adminapi.Reference) (adminapi.Change, error) {
	list, err := p.Changes(ctx, adminapi.ChangeQuery{ID: ref.ID, Limit: 1})
	if len(list.Changes) == 0 {
		return adminapi.Change{}, cmp.Or(err, adminapi.UnknownChange(ref.ID))
	}
	return list.Changes[0], list.Changes[0].CheckRepeat()
}
