package admin

import (
	"net/http"
	"slices"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// journal has the changes that were made through this process's handler. Its
// caller sees to it that one method runs at a time.
type journal struct {
	reg     *command.Registry
	records []*record // oldest first
	since   time.Time // when it began, or the time of the latest record that it has dropped
	// barred has the IDs that were undone before they arrived, and so never may.
	barred []string
}

// record is a change in this process.
type record struct {
	change adminapi.Change // without its processes
	result adminapi.Result // without its fate
	edits  []edit
}

// edit is the change of one override. An assignment without a value is none.
type edit struct {
	slot
	from, to config.Assignment
}

// slot is the place of an override.
type slot struct {
	scope config.Scope
	key   string
}

func bySlot(overrides []config.Assignment) map[slot]config.Assignment {
	all := make(map[slot]config.Assignment, len(overrides))
	for _, o := range overrides {
		all[slot{o.Scope, o.Key}] = o
	}
	return all
}

// editsOf returns the overrides that a receipt's change has set, replaced or removed.
func editsOf(receipt config.Receipt) (edits []edit) {
	before, after := bySlot(receipt.Before), bySlot(receipt.After)
	for _, o := range slices.Concat(receipt.After, receipt.Before) {
		at := slot{o.Scope, o.Key}
		if before[at].Value != after[at].Value {
			edits = append(edits, edit{at, before[at], after[at]})
			before[at] = after[at]
		}
	}
	return edits
}

func (j *journal) find(id string) *record {
	if i := slices.IndexFunc(j.records, func(r *record) bool { return r.change.ID == id }); i >= 0 {
		return j.records[i]
	}
	return nil
}

// add keeps r, and drops the oldest records that there is no more room for.
func (j *journal) add(r *record) {
	j.records = append(j.records, r)
	if len(j.records) <= adminapi.KeptChanges {
		return
	}
	standing, old := j.standing(), len(j.records)-adminapi.KeptChanges
	var kept []*record
	for i, r := range j.records {
		if i >= old || len(standing[r]) > 0 && len(j.records)-i <= adminapi.MaxChanges {
			kept = append(kept, r)
		} else if r.change.Time.After(j.since) {
			j.since = r.change.Time
		}
	}
	j.records = kept
}

func (j *journal) bar(id string) {
	j.barred = append(j.barred[max(len(j.barred)+1-adminapi.KeptChanges, 0):], id)
}

// admit refuses a change that has been undone, or that is repeated after a later one of the same key.
func (j *journal) admit(r *adminapi.ChangeRequest) error {
	if slices.Contains(j.barred, r.ID) {
		return adminapi.Refuse(http.StatusConflict, "the change %s was undone before it arrived", r.ID)
	}
	if !r.Repeated {
		return nil
	}
	for later, edits := range j.standing() {
		overtaken := func(e edit) bool {
			return r.Touches(e.key) && (r.Everywhere || j.holder(e.slot) == j.holder(slot{r.Scope, e.key}))
		}
		if later.change.Time.After(r.Time) && slices.ContainsFunc(edits, overtaken) {
			return adminapi.Refuse(http.StatusConflict, "the later change %s is in force here", later.change.ID)
		}
	}
	return nil
}

// holder returns the slot of the group for a key that a group shares, since each of
// its members can set that.
func (j *journal) holder(s slot) slot {
	if key, err := config.LookupKey(s.key); err != nil || !key.Shared || s.scope.IsGroup {
		return s
	}
	if group, err := j.reg.GroupOf(s.scope.Name); err == nil {
		s.scope = config.Scope{Name: group, IsGroup: true}
	}
	return s
}

// standing returns the edits that an undo of each record would take back: those whose
// override is still as the change left it, and that no later change has touched. A
// change that has lost every value that it set has none.
func (j *journal) standing() map[*record][]edit {
	now, taken, all := bySlot(j.reg.Overrides()), make(map[slot]bool), make(map[*record][]edit)
	sets := func(e edit) bool { return e.to.Value != "" }
	for _, r := range slices.Backward(j.records) {
		if r.change.Undone != nil {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(r.edits), func(e edit) bool { return taken[j.holder(e.slot)] || now[e.slot].Value != e.to.Value })
		if slices.ContainsFunc(left, sets) || !slices.ContainsFunc(r.edits, sets) {
			all[r] = left
		}
		for _, e := range r.edits {
			taken[j.holder(e.slot)] = true
		}
	}
	return all
}

// revert takes the edits back in one step, and leaves every other override as it is.
func (j *journal) revert(edits []edit) error {
	receipt := config.Receipt{Scope: config.Scope{Name: adminapi.EveryCommand}, Everywhere: true}
	reverted := make(map[slot]bool)
	for _, e := range edits {
		reverted[e.slot], receipt.Keys = true, append(receipt.Keys, e.key)
		if e.from.Value != "" {
			receipt.Before = append(receipt.Before, e.from)
		}
	}
	slices.Sort(receipt.Keys)
	receipt.Keys = slices.Compact(receipt.Keys)
	for _, o := range j.reg.Overrides() {
		if !slices.Contains(receipt.Keys, o.Key) {
			continue
		}
		receipt.After = append(receipt.After, o)
		if !reverted[slot{o.Scope, o.Key}] {
			receipt.Before = append(receipt.Before, o)
		}
	}
	return j.reg.Undo(receipt)
}

// describe returns the record with its fate, given its standing edits.
func (r *record) describe(standing []edit) adminapi.Change {
	c, result := r.change, r.result
	switch {
	case c.Undone != nil:
		result.Fate = adminapi.Undone
	case !c.Action.IsEdit(), len(standing) > 0:
		result.Fate = adminapi.Arrived
	case len(r.edits) == 0:
		result.Fate = adminapi.Unchanged
	default:
		result.Fate, result.Reason = adminapi.Replaced, "a later change has taken its place"
	}
	for _, e := range r.edits[:min(len(r.edits), adminapi.MaxEdits)] {
		result.Overrides = append(result.Overrides, adminapi.Edit{Scope: e.scope, Key: e.key, From: e.from.Value, To: e.to.Value})
	}
	c.Processes = []adminapi.Result{result}
	c.Conclude()
	return c
}
