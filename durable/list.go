package durable

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/resilient/resilient/internal/check"
)

// Filter picks jobs for [Queue.List]. An empty field picks all.
type Filter struct {
	Kind  string
	State State
}

func (f Filter) picks(r *record) bool {
	return (f.Kind == "" || r.Kind == f.Kind) && (f.State == "" || r.State == f.State)
}

// listPage bounds the records in memory, each of which may be half a MiB.
const listPage = 64

// List yields the jobs that f picks, reading a few at a time. Without a state
// they come by id. With one they come by kind and time, from the index, and a job
// that changes meanwhile may be missed or come twice.
//
// For an unreadable job it yields the id with an error that matches
// [ErrUnreadable], and goes on. Any other error is the last item.
func (q *Queue) List(ctx context.Context, f Filter) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for ids, err := range q.candidates(ctx, f) {
			if q.ctx.Err() != nil {
				err = ErrClosed
			}
			if err != nil {
				yield(Job{}, err)
				return
			}
			records := make([]*record, len(ids))
			problems := inBatches(len(ids), func(i int) (err error) {
				records[i], err = q.store.read(ctx, ids[i])
				return err
			})
			for i, r := range records {
				switch err := problems[i]; {
				case err != nil:
					if !yield(Job{ID: ids[i]}, jobError(ids[i], err)) || !errors.Is(err, ErrUnreadable) {
						return
					}
				case r != nil && f.picks(r) && !yield(r.Job, nil):
					return
				}
			}
		}
	}
}

// stateSections gives the sections of the index that can hold a job in each state, in either format.
var stateSections = map[State][]string{
	Waiting:   {runningSection, heldSection, waitingSection},
	Running:   {runningSection},
	Succeeded: {format1FinishedSection, succeededSection},
	Failed:    {format1FinishedSection, failedSection},
	Canceled:  {format1FinishedSection, canceledSection},
}

// candidates yields pages of ids, among which are those that f picks.
func (q *Queue) candidates(ctx context.Context, f Filter) iter.Seq2[[]string, error] {
	if f.State == "" {
		return paged(firstJobID, listPage, func(from string) ([]string, error) {
			return query(ctx, q.store, func(ctx context.Context) ([]string, error) { return q.store.IDs(ctx, from, listPage) })
		})
	}
	return func(yield func([]string, error) bool) {
		if err := check.OneOf("state", f.State, states...); err != nil {
			yield(nil, err)
			return
		}
		for kind, err := range q.storedKinds(ctx, f.Kind) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, section := range stateSections[f.State] {
				for keys, err := range q.store.pages(ctx, kind+section, prefixEnd(kind+section), listPage) {
					for i, key := range keys {
						_, keys[i] = splitKey(key)
					}
					if !yield(keys, err) {
						return
					}
				}
			}
		}
	}
}

// storedKinds yields each kind in the index. If only is set, it yields that kind alone.
func (q *Queue) storedKinds(ctx context.Context, only string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if only != "" {
			yield(only, nil)
			return
		}
		for from := ""; ; {
			keys, err := q.store.scan(ctx, from, lastKey, 1)
			if err != nil {
				yield("", err)
			}
			if len(keys) == 0 {
				return
			}
			kind, _, _ := strings.Cut(keys[0], "/")
			if !yield(kind, nil) {
				return
			}
			from = prefixEnd(kind + "/")
		}
	}
}
