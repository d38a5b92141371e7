package fleet

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// inTransit is how long a change that was sent but not answered may still arrive.
const inTransit = 3 * requestTimeout

// journal is what the fleet has heard of each change. The processes' own lists are
// the truth. This adds what they cannot say: why one refused, what one had before it
// restarted, and what one that does not answer last said.
type journal struct {
	mu      sync.Mutex
	entries map[string]*entry
	dropped time.Time // of the latest entry that there was no room for
}

// entry is one change.
type entry struct {
	change adminapi.Change   // only one that the fleet has stored has its Processes here
	shares map[string]*share // by the name of a process
}

// share is a change in one process, or in those behind one address.
type share struct {
	instance string
	results  []adminapi.Result
}

func (j *journal) has(id string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries[id] != nil
}

// entry returns that of c, which it makes if need be. The lock is held.
func (j *journal) entry(c adminapi.Change) *entry {
	e := j.entries[c.ID]
	if e == nil {
		c.Processes = nil
		e = &entry{c, make(map[string]*share)}
		j.entries[c.ID] = e
	}
	e.change.Undone = cmp.Or(e.change.Undone, c.Undone)
	return e
}

// learn takes in what a process says of the change.
func (e *entry) learn(p *process, c adminapi.Change) {
	results := slices.Clone(c.Processes)
	for i := range results {
		results[i].Process = cmp.Or(results[i].Process, p.name)
	}
	instance := p.known().instance
	maps.DeleteFunc(e.shares, func(_ string, s *share) bool { return s.instance == instance }) // it may have answered at another address
	e.shares[p.name] = &share{instance, results}
	e.change.Scope, e.change.Undone = c.Scope, cmp.Or(e.change.Undone, c.Undone)
	e.change.Store, e.change.Stored, e.change.InStore = c.Store, c.Stored, c.InStore // behind it may be a dashboard with a store
}

func (e *entry) set(p *process, fate adminapi.Fate, reason string) {
	e.shares[p.name] = &share{p.known().instance, []adminapi.Result{{Process: p.name, Fate: fate, Reason: reason}}}
}

// turn gives another fate to the results that have one of from.
func (s *share) turn(to adminapi.Fate, reason string, from ...adminapi.Fate) {
	for i := range s.results {
		if r := &s.results[i]; slices.Contains(from, r.Fate) {
			r.Fate, r.Reason = to, reason
		}
	}
}

// holding has the fates of a process in which a change is, or may be, in force.
var holding = []adminapi.Fate{adminapi.Arrived, adminapi.Hidden, adminapi.Uncertain}

// fateOf returns that of a change which failed with err.
func fateOf(err error) (adminapi.Fate, string) {
	switch {
	case isUncertain(err):
		return adminapi.Uncertain, errorText(err)
	case isAbsent(err):
		return adminapi.Absent, "it has no command or group of that name"
	}
	return adminapi.Missed, errorText(err)
}

func (e *entry) results() []adminapi.Result {
	all := slices.Clone(e.change.Processes)
	for _, s := range e.shares {
		all = append(all, s.results...)
	}
	return all
}

// conclude returns the change with all its results.
func (e *entry) conclude(unresolved []adminapi.Miss) adminapi.Change {
	c := e.change
	c.Processes = e.results()
	for _, miss := range unresolved { // there may be further processes
		c.Processes = append(c.Processes, adminapi.Result{Process: miss.Process, Fate: adminapi.Uncertain, Reason: miss.Error})
	}
	c.Conclude()
	return c
}

// noteSent records the answers to a change, or to its repetition.
func (j *journal) noteSent(c adminapi.Change, results answers[adminapi.Change]) adminapi.Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.trim()
	e := j.entry(c)
	for _, a := range results.all {
		had := e.shares[a.name]
		switch {
		case a.err == nil:
			e.learn(a.process, a.value)
		case had == nil || !slices.ContainsFunc(had.results, func(r adminapi.Result) bool { return slices.Contains(holding, r.Fate) }):
			fate, reason := fateOf(a.err)
			e.set(a.process, fate, reason)
		}
	}
	return e.conclude(results.unresolved)
}

// noteUndone records the answers to an undo.
func (j *journal) noteUndone(c adminapi.Change, results answers[adminapi.Change]) adminapi.Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.entry(c)
	for _, a := range results.all {
		switch s := e.shares[a.name]; {
		case a.err == nil:
			e.learn(a.process, a.value)
		case s == nil:
		case isAbsent(a.err):
			s.turn(adminapi.Missed, "the change never arrived", holding...)
		case isUncertain(a.err):
			s.turn(adminapi.Uncertain, errorText(a.err), holding...)
		case adminapi.StatusOf(a.err) == http.StatusConflict:
			s.turn(adminapi.Replaced, errorText(a.err), holding...)
		default:
			s.turn(adminapi.Arrived, errorText(a.err), adminapi.Arrived)
		}
	}
	return e.conclude(results.unresolved)
}

// noteStored records a change that is in the fleet's store.
func (j *journal) noteStored(c adminapi.Change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries[c.ID] = &entry{change: c}
	j.trim()
}

// list merges the lists from so many addresses with what the journal knows, newest first.
func (j *journal) list(q adminapi.ChangeQuery, lists answers[adminapi.Changes], addresses int) (all []adminapi.Change, more bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.trim()
	listed := j.learnAll(lists)
	matched := slices.DeleteFunc(j.newestFirst(), func(e *entry) bool { return !q.Matches(&e.change) || j.entries[e.change.PartOf] != nil })
	all = []adminapi.Change{}
	for _, e := range matched[:min(len(matched), q.Limit)] {
		if e.shares != nil && e.change.Action.IsEdit() {
			e.reconcile(lists, listed[e])
			e.change.Unasked = max(e.change.Sent-max(addresses, len(e.results())), 0)
		}
		e.change.FleetSize = len(lists.all)
		all = append(all, e.conclude(nil))
	}
	return all, len(matched) > q.Limit
}

// learnAll takes in the lists, and returns for each entry the processes that have listed it.
func (j *journal) learnAll(lists answers[adminapi.Changes]) map[*entry][]*process {
	listed := make(map[*entry][]*process)
	for _, a := range lists.good() {
		for _, c := range a.value.Changes {
			if e := j.entry(c); e.shares != nil {
				e.learn(a.process, c)
				listed[e] = append(listed[e], a.process)
			}
		}
	}
	return listed
}

// reconcile works out the fate of the change in the processes that have not listed it.
func (e *entry) reconcile(lists answers[adminapi.Changes], listed []*process) {
	members := make(map[string]bool)
	unaccounted := len(e.shares) < e.change.Sent
	for _, a := range lists.all {
		members[a.name] = true
		s := e.shares[a.name]
		switch {
		case slices.Contains(listed, a.process):
		case a.err != nil && s == nil && unaccounted:
			e.set(a.process, adminapi.Uncertain, errorText(a.err))
		case a.err != nil, a.value.More && !e.isAfterAll(a.value.Changes): // its list does not say
		case s != nil:
			e.explainAbsence(s, a.process)
		case (a.value.Started.After(e.change.Time) || a.joined.After(e.change.Time)) && (unaccounted || e.change.Sent > 1):
			e.set(a.process, adminapi.Lost, "it has started or joined since")
		case unaccounted && !e.change.Time.Before(a.value.Since):
			e.set(a.process, adminapi.Missed, "it has no record of the change")
		}
	}
	for name, s := range e.shares {
		if e.change.Action == adminapi.Unset {
			s.turn(adminapi.Unchanged, "it has started since, with no overrides", adminapi.Lost)
		}
		if !members[name] {
			s.turn(adminapi.Left, "it is no longer in the fleet", slices.Concat(holding, []adminapi.Fate{adminapi.Missed, adminapi.Absent, adminapi.Lost})...)
		}
	}
}

func (e *entry) isAfterAll(changes []adminapi.Change) bool {
	return len(changes) > 0 && e.change.Time.After(changes[len(changes)-1].Time)
}

// explainAbsence says why p, which was heard of before, does not list the change.
func (e *entry) explainAbsence(s *share, p *process) {
	if s.instance != "" && s.instance != p.known().instance {
		s.turn(adminapi.Lost, "it has restarted", holding...)
		return
	}
	// A process keeps the record for as long as the change is in force.
	s.turn(adminapi.Replaced, "a later change has taken its place", adminapi.Arrived)
	if time.Since(e.change.Time) > inTransit {
		s.turn(adminapi.Missed, "it has no record of the change", adminapi.Uncertain)
	}
}

func (j *journal) newestFirst() []*entry {
	return slices.SortedFunc(maps.Values(j.entries), func(a, b *entry) int {
		return cmp.Or(b.change.Time.Compare(a.change.Time), cmp.Compare(a.change.ID, b.change.ID))
	})
}

// trim drops the oldest entries that there is no room for. The lock is held.
func (j *journal) trim() {
	if len(j.entries) <= adminapi.MaxChanges {
		return
	}
	for _, e := range j.newestFirst()[adminapi.MaxChanges:] {
		delete(j.entries, e.change.ID)
		if e.change.Time.After(j.dropped) {
			j.dropped = e.change.Time
		}
	}
}

// replaced returns the value that a stored one took the place of, if that is known.
func (j *journal) replaced(v adminapi.Stored) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.newestFirst() {
		for _, edit := range e.change.Stored {
			if e.change.Undone == nil && edit.Scope.Name == v.Scope.Name && edit.Key == v.Key && edit.To == v.Value && edit.From != edit.To {
				return edit.From
			}
		}
	}
	return ""
}
