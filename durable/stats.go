package durable

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// KindStats describes the stored jobs of one kind, whichever process works on them.
type KindStats struct {
	Kind   string `json:"kind"`
	Paused bool   `json:"paused"`
	// Jobs counts the jobs in each state. Finished jobs count until they are deleted.
	Jobs map[State]int `json:"jobs"`
	// OldestDue is when the job that has waited longest for a worker became due.
	// It is zero if no job is due. A job that waits in [Kind.Do] needs no worker.
	OldestDue time.Time `json:"oldest_due,omitzero"`
}

// sectionStates gives the state of the jobs in each section of the index.
var sectionStates = map[string]State{
	waitingSection: Waiting, heldSection: Waiting, runningSection: Running,
	succeededSection: Succeeded, format1FinishedSection: Succeeded, failedSection: Failed, canceledSection: Canceled,
}

// Stats returns the statistics of each kind that is stored, paused or registered
// here, sorted by name. It reads counters that the store keeps, so its cost does
// not grow with the number of jobs. It may lag the latest writes by a moment.
func (q *Queue) Stats(ctx context.Context) ([]KindStats, error) {
	totals, err := q.totals(ctx)
	if err != nil {
		return nil, err
	}
	kinds := kindNames(totals, &q.kinds)
	all := make([]KindStats, 0, len(kinds))
	for _, kind := range kinds {
		s := KindStats{Kind: kind, Paused: totals[kind+pausedSection] > 0, Jobs: map[State]int{}}
		for section, state := range sectionStates {
			s.Jobs[state] += totals[kind+section]
		}
		if totals[kind+waitingSection] > 0 {
			s.OldestDue, err = q.store.oldestDue(ctx, kind)
			if err != nil {
				return nil, err
			}
		}
		all = append(all, s)
	}
	return all, nil
}

func (q *Queue) totals(ctx context.Context) (map[string]int, error) {
	if err := q.life.begin(ctx); err != nil {
		return nil, err
	}
	defer q.life.chores.Done()
	return query(ctx, q.store, q.store.Totals)
}

// kindNames returns the kinds that are stored, paused or registered, sorted.
func kindNames(totals map[string]int, registered *kindSet) []string {
	kinds := map[string]bool{}
	for _, k := range registered.all() {
		kinds[k.Name()] = true
	}
	for section := range totals {
		kind, _, _ := strings.Cut(section, "/")
		if checkName("kind", kind) == nil { // a damaged key is no kind
			kinds[kind] = true
		}
	}
	return slices.Sorted(maps.Keys(kinds))
}

// oldestDue finds the first due key of a kind. etcd walks a scan's whole range
// whatever the limit, so the search looks only as far as the last one did, and
// from there in growing steps.
func (s *storage) oldestDue(ctx context.Context, kind string) (time.Time, error) {
	prefix, at := kind+waitingSection, now()
	end := prefix + sortableTime(at.Add(time.Microsecond))
	from, to := prefix, min(s.hints.oldest.get(prefix, end), end)
	for step := time.Second; from < end; step = 4 * min(step, 365*24*time.Hour) {
		keys, err := s.scan(ctx, from, to, 1)
		if err != nil {
			return time.Time{}, err
		}
		if len(keys) > 0 {
			s.hints.oldest.set(prefix, after(keys[0]))
			return dueOf(keys[0]).UTC(), nil
		}
		from, to = to, min(prefix+sortableTime(dueOf(to).Add(step)), end)
		if to <= from { // the last search ended at a damaged key
			to = end
		}
	}
	s.hints.oldest.set(prefix, end)
	return time.Time{}, nil
}

// hints remember, by section of the index, the key at which the last search ended.
type hints struct{ oldest, newest keyMemory }

type keyMemory struct{ keys sync.Map }

func (m *keyMemory) set(section, key string) { m.keys.Store(section, key) }

func (m *keyMemory) get(section, otherwise string) string {
	if key, ok := m.keys.Load(section); ok {
		return key.(string)
	}
	return otherwise
}

// Activity is what this process has done with the jobs of one kind since it was registered.
type Activity struct {
	Kind string `json:"kind"`
	// Succeeded, Failed and Snoozed count the attempts whose outcome it has stored.
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Snoozed   int64 `json:"snoozed"`
	// GaveUp counts the jobs that it has ended as failed.
	GaveUp int64 `json:"gave_up"`
	// Takeovers counts the jobs that it has taken from a process that died.
	Takeovers int64 `json:"takeovers"`
	// Running is how many handlers run now. Abandoned is how many of those were
	// left behind because they did not return when their context ended.
	Running   int `json:"running"`
	Abandoned int `json:"abandoned"`
}

// Activity returns the activity of each registered kind, in the order of
// registration. It does not contact the store.
func (q *Queue) Activity() []Activity {
	var all []Activity
	for _, h := range q.kinds.all() {
		k := h.state()
		own := q.gate.usage(&k.pool)
		all = append(all, Activity{
			Kind: k.name, Succeeded: k.succeeded.Load(), Failed: k.failed.Load(), Snoozed: k.snoozed.Load(),
			GaveUp: k.gaveUp.Load(), Takeovers: k.takeovers.Load(), Running: own.running, Abandoned: own.abandoned,
		})
	}
	return all
}
