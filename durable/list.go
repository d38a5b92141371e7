package durable

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/resilient/resilient/internal/check"
)

// Filter picks jobs. An empty field picks all.
type Filter struct {
	Kind  string
	State State
}

func (f Filter) picks(r *record) bool {
	return (f.Kind == "" || r.Kind == f.Kind) && (f.State == "" || r.State == f.State)
}

func (f Filter) validate() (err error) {
	if f.State != "" {
		err = check.OneOf("state", f.State, states...)
	}
	if f.Kind != "" && err == nil {
		err = checkName("kind", f.Kind)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// stateSections gives the sections of the index that can hold a job in each state,
// or in any, whatever its format.
var stateSections = map[State][]string{
	Waiting:   {runningSection, heldSection, waitingSection},
	Running:   {runningSection},
	Succeeded: {format1FinishedSection, succeededSection},
	Failed:    {format1FinishedSection, failedSection},
	Canceled:  {format1FinishedSection, canceledSection},
	"":        append([]string{runningSection, heldSection, waitingSection}, finishedSections...),
}

// listPage bounds the records in memory, each of which may be half a MiB.
const listPage = 64

// List yields all the jobs that f picks, reading a few at a time. Without a state
// they come by id. With one they come by kind and time, oldest first, and a job that
// changes meanwhile may be missed or come twice. See also [Queue.Newest].
//
// For an unreadable job it yields the id with an error that matches
// [ErrUnreadable], and goes on. Any other error is the last item.
func (q *Queue) List(ctx context.Context, f Filter) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for ids, err := range q.store.candidates(ctx, f, listPage) {
			if q.life.closed.Err() != nil {
				err = ErrClosed
			}
			if err != nil {
				yield(Job{}, err)
				return
			}
			records, problems := q.store.readAll(ctx, ids)
			if !yieldJobs(f, ids, records, problems, yield) {
				return
			}
		}
	}
}

// yieldJobs yields one page of a list, and reports whether the list goes on.
func yieldJobs(f Filter, ids []string, records []*record, problems []error, yield func(Job, error) bool) bool {
	for i, r := range records {
		switch err := problems[i]; {
		case err != nil:
			if !yield(Job{ID: ids[i]}, jobError(ids[i], err)) || !errors.Is(err, ErrUnreadable) {
				return false
			}
		case r != nil && f.picks(r) && !yield(r.Job, nil):
			return false
		}
	}
	return true
}

// Count returns how many jobs f picks. Like [Queue.Stats] it reads the store's
// counters, and may lag the latest writes by a moment.
func (q *Queue) Count(ctx context.Context, f Filter) (n int, _ error) {
	if err := f.validate(); err != nil {
		return 0, err
	}
	totals, err := q.totals(ctx)
	if err != nil {
		return 0, err
	}
	for _, kind := range f.kinds(totals, &q.kinds) {
		for _, section := range stateSections[f.State] {
			switch total := totals[kind+section]; {
			case total > 0 && section == format1FinishedSection && f.State != "":
				total, err = q.store.countByReading(ctx, kind+section, f)
				if err != nil {
					return 0, err
				}
				n += total
			case f.State == "" || sectionStates[section] == f.State:
				n += total
			}
		}
	}
	return n, nil
}

// kinds returns the kinds that f may pick.
func (f Filter) kinds(totals map[string]int, registered *kindSet) []string {
	if f.Kind != "" {
		return []string{f.Kind}
	}
	return kindNames(totals, registered)
}

// countByReading is for a section whose keys do not tell the state.
func (s *storage) countByReading(ctx context.Context, section string, f Filter) (n int, _ error) {
	for keys, err := range s.pages(ctx, section, prefixEnd(section), maxBatch) {
		if err != nil {
			return 0, err
		}
		records, problems := s.readAll(ctx, idsOf(keys))
		for i, r := range records {
			if err := problems[i]; err != nil && !errors.Is(err, ErrUnreadable) {
				return 0, err
			}
			if r != nil && f.picks(r) {
				n++
			}
		}
	}
	return n, nil
}

// readAll returns a record, which is nil if it is missing, and an error for each id.
func (s *storage) readAll(ctx context.Context, ids []string) ([]*record, []error) {
	records := make([]*record, len(ids))
	return records, inBatches(len(ids), func(i int) (err error) {
		records[i], err = s.read(ctx, ids[i])
		return err
	})
}

func idsOf(keys []string) []string {
	ids := make([]string, len(keys))
	for i, key := range keys {
		_, ids[i] = splitKey(key)
	}
	return ids
}

// candidates yields pages of ids, among which are those that f picks. An error is the last item.
func (s *storage) candidates(ctx context.Context, f Filter, size int) iter.Seq2[[]string, error] {
	if err := f.validate(); err != nil {
		return func(yield func([]string, error) bool) { yield(nil, err) }
	}
	if f.State == "" {
		return paged(firstJobID, size, func(from string) ([]string, error) {
			return query(ctx, s, func(ctx context.Context) ([]string, error) { return s.IDs(ctx, from, size) })
		})
	}
	return func(yield func([]string, error) bool) {
		sections, err := s.sectionsOf(ctx, f)
		if err != nil {
			yield(nil, err)
		}
		for _, section := range sections {
			for keys, err := range s.pages(ctx, section, prefixEnd(section), size) {
				if !yield(idsOf(keys), err) || err != nil {
					return
				}
			}
		}
	}
}

// sectionsOf returns the sections of the index that may hold a job which f picks.
func (s *storage) sectionsOf(ctx context.Context, f Filter) (sections []string, _ error) {
	add := func(kind string) {
		for _, section := range stateSections[f.State] {
			sections = append(sections, kind+section)
		}
	}
	if f.Kind != "" {
		add(f.Kind)
		return sections, nil
	}
	for from := ""; ; {
		keys, err := s.scan(ctx, from, lastKey, 1)
		if err != nil {
			return nil, err
		}
		if len(keys) == 0 {
			return sections, nil
		}
		kind, _, _ := strings.Cut(keys[0], "/")
		add(kind)
		from = prefixEnd(kind + "/")
	}
}
