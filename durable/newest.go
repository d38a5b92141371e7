package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxPage is the most jobs that one call of [Queue.Newest] returns.
const MaxPage = 1000

// Page is a part of the list of jobs.
type Page struct {
	Entries []Entry // newest first
	Next    string  // the cursor of the next page; empty on the last
}

// Entry is a job in a [Page].
type Entry struct {
	Job
	// Cursor is the job's place in the list. Cursors fall from one entry to the next,
	// and compare as text, also between stores.
	Cursor string
	// Problem matches [ErrUnreadable] if the job cannot be read. Only its ID, Kind
	// and State are set then.
	Problem error
}

// Newest returns up to limit of the jobs that f picks, newest first. cursor is empty
// for the first page, and otherwise that of the last entry seen. A finished job is
// as new as its end, one that waits for a worker as the time when it is due, and any
// other as its creation. A job that changes between two pages may be missed, or come twice.
//
// It reads only about the jobs that it returns, however many are stored. For a
// filter, cursor or limit that is not allowed, the error is [ErrInvalid].
func (q *Queue) Newest(ctx context.Context, f Filter, cursor string, limit int) (Page, error) {
	if err := cmp.Or(f.validate(), checkPage(cursor, limit)); err != nil {
		return Page{}, err
	}
	totals, err := q.totals(ctx)
	if err != nil {
		return Page{}, err
	}
	var sections []string
	for _, kind := range f.kinds(totals, &q.kinds) {
		for _, section := range stateSections[f.State] {
			sections = append(sections, kind+section)
		}
	}
	var entries []Entry
	// One more shows whether another page follows. A section of format 1 holds other
	// states too, so it can take several rounds to fill a page.
	for size, more := limit+1, true; more && len(entries) <= limit; size = max(size, maxBatch) {
		keys, err := q.store.newestOfAll(ctx, sections, totals, cursor, size)
		if err == nil {
			entries, err = q.store.appendEntries(ctx, entries, keys, f)
		}
		if err != nil {
			return Page{}, err
		}
		if more = len(keys) == size; more {
			cursor = cursorOf(keys[size-1])
		}
	}
	if len(entries) <= limit {
		return Page{Entries: entries}, nil
	}
	return Page{Entries: entries[:limit], Next: entries[limit-1].Cursor}, nil
}

func checkPage(cursor string, limit int) error {
	if limit < 1 || limit > MaxPage {
		return fmt.Errorf("%w: a limit of %d is not allowed: use 1 to %d", ErrInvalid, limit, MaxPage)
	}
	order, id, _ := strings.Cut(cursor, "/")
	if _, ok := parseSortableTime(order); cursor != "" && (!ok || len(id) > MaxID) {
		return fmt.Errorf("%w: %.60q is no cursor: give that of an earlier page", ErrInvalid, cursor)
	}
	return nil
}

// cursorOf returns the time and id in an index key.
func cursorOf(key string) string {
	order, id := splitKey(key)
	return order[strings.IndexByte(order, '.')+1:] + "/" + id
}

// newestOfAll returns the n newest keys of all the sections that are older than the cursor.
func (s *storage) newestOfAll(ctx context.Context, sections []string, totals map[string]int, cursor string, n int) ([]string, error) {
	found := make([][]string, len(sections))
	err := firstError(len(sections), func(i int) (err error) {
		if section := sections[i]; strings.HasSuffix(section, runningSection) || strings.HasSuffix(section, heldSection) {
			found[i], err = s.ownedKeys(ctx, section, cursor)
		} else {
			found[i], err = s.lastKeys(ctx, section, cursor, n, totals[section])
		}
		return err
	})
	keys := slices.Concat(found...)
	slices.SortFunc(keys, func(a, b string) int { return strings.Compare(cursorOf(b), cursorOf(a)) })
	return keys[:min(n, len(keys))], err
}

// ownedKeys returns all the keys of a section that are older than the cursor. Such a
// section is in the order of the owners, but has only jobs that a process has in hand.
func (s *storage) ownedKeys(ctx context.Context, section, cursor string) (all []string, _ error) {
	for keys, err := range s.pages(ctx, section, prefixEnd(section), sweepPage) {
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(keys, func(key string) bool { return cursor != "" && cursorOf(key) >= cursor })...)
	}
	return all, nil
}

// appendEntries adds the jobs with these keys that f picks, each only once.
func (s *storage) appendEntries(ctx context.Context, entries []Entry, keys []string, f Filter) ([]Entry, error) {
	ids := idsOf(keys)
	records, problems := s.readAll(ctx, ids)
	for i, key := range keys {
		switch r, err := records[i], problems[i]; {
		case errors.Is(err, ErrUnreadable):
			kind, _, _ := strings.Cut(key, "/")
			state := cmp.Or(f.State, sectionStates[Section(key)[len(kind):]])
			entries = append(entries, Entry{Job{ID: ids[i], Kind: kind, State: state}, cursorOf(key), jobError(ids[i], err)})
		case err != nil:
			return nil, err
		case r != nil && f.picks(r) && !slices.ContainsFunc(entries, func(e Entry) bool { return e.ID == r.ID }):
			entries = append(entries, Entry{Job: r.Job, Cursor: cursorOf(key)})
		}
	}
	return entries, nil
}
