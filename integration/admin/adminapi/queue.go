package adminapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/redact"
)

// maxJobError bounds, in bytes, each text that comes from a handler.
const maxJobError = 4096

// JobOf describes a job of the store with that id. It leaves out the input and the
// result, and the credentials and query of any URL in an error.
func JobOf(job durable.Job, store string) Job {
	view := Job{
		ID: job.ID, Store: store, Kind: job.Kind, State: string(job.State), Step: job.Step, Attempt: job.Attempt,
		Created: job.Created, Due: job.Due, Started: job.Started, Finished: job.Finished,
		Snoozes: job.Snoozes, SnoozeReason: redact.Text(job.SnoozeReason, maxJobError),
	}
	for _, a := range job.History {
		view.Error = redact.Text(a.Error, maxJobError)
		view.Attempts = append(view.Attempts, JobAttempt{
			Step: a.Step, Number: a.Number, Started: a.Started, Ended: a.Ended, Error: view.Error, WaitMS: Milliseconds(a.Wait),
		})
	}
	if f := job.Failure; f != nil {
		view.Reason, view.GiveUpError = string(f.Reason), redact.Text(f.GiveUpError, maxJobError)
		view.Error = cmp.Or(redact.Text(f.Last.Error, maxJobError), view.Error)
	}
	return view
}

// QueueJobs is the [JobAPI] of one queue.
type QueueJobs struct {
	Queue        *durable.Queue // if it is nil, every method answers 404
	ShowPayloads bool           // a job has its input and result
	// Timeout, unless it is zero, bounds the work of one method on the store.
	Timeout time.Duration
}

// withStore runs use with the id of the queue's store, which must be wanted unless that is empty.
func withStore[T any](ctx context.Context, q QueueJobs, wanted string, use func(ctx context.Context, store string) (T, error)) (answer T, _ error) {
	if q.Queue == nil {
		return answer, Refuse(http.StatusNotFound, "there are no jobs to show: the program must give the handler Options.Jobs")
	}
	if q.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.Timeout)
		defer cancel()
	}
	store, err := q.Queue.StoreID(ctx)
	if err == nil && wanted != "" && wanted != store {
		return answer, Refuse(http.StatusNotFound, "this process does not have the store %.64q", wanted)
	}
	if err == nil {
		answer, err = use(ctx, store)
	}
	return answer, jobProblem(err)
}

// jobProblem gives an error of the queue its status.
func jobProblem(err error) error {
	status := http.StatusServiceUnavailable
	switch {
	case err == nil, StatusOf(err) != 0:
		return err
	case errors.Is(err, durable.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, durable.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, durable.ErrWrongState):
		status = http.StatusConflict
	case errors.Is(err, durable.ErrUnreadable):
		status = http.StatusUnprocessableEntity
	}
	return &Refusal{Status: status, Text: err.Error(), cause: err}
}

// choose returns the one of two methods that an action stands for.
func choose[F any](action Action, methods map[Action]F) (F, error) {
	method, ok := methods[action]
	if !ok {
		return method, Refuse(http.StatusBadRequest, "%.32q is not allowed here: use one of %s", action, slices.Sorted(maps.Keys(methods)))
	}
	return method, nil
}

// Jobs implements [JobAPI].
func (q QueueJobs) Jobs(ctx context.Context) (Jobs, error) { return withStore(ctx, q, "", q.count) }

func (q QueueJobs) count(ctx context.Context, store string) (Jobs, error) {
	stats, err := q.Queue.Stats(ctx)
	all, activity := Jobs{Time: time.Now(), Kinds: []JobKind{}, Stores: []string{store}}, q.Queue.Activity()
	for _, st := range stats {
		k := JobKind{Kind: st.Kind, Counts: make(map[string]int), OldestDue: st.OldestDue, Stores: 1}
		for state, n := range st.Jobs {
			k.Counts[string(state)] = n
		}
		if st.Paused {
			k.Paused = 1
		}
		if slices.ContainsFunc(activity, func(a durable.Activity) bool { return a.Kind == st.Kind }) {
			k.Registered = 1
		}
		all.Kinds = append(all.Kinds, k)
	}
	return all, err
}

// JobList implements [JobAPI].
func (q QueueJobs) JobList(ctx context.Context, query JobQuery) (JobList, error) {
	return withStore(ctx, q, "", func(ctx context.Context, store string) (JobList, error) {
		page, err := q.Queue.Newest(ctx, durable.Filter{Kind: query.Kind, State: durable.State(query.State)}, query.After, query.Size())
		list := JobList{Time: time.Now(), Jobs: []Job{}, Next: page.Next}
		for _, entry := range page.Entries {
			row := JobOf(entry.Job, store)
			row.Attempts, row.Cursor = nil, entry.Cursor
			if entry.Problem != nil {
				row.Error, row.Unreadable = redact.Error(entry.Problem, maxJobError), true
			}
			list.Jobs = append(list.Jobs, row)
		}
		return list, err
	})
}

// Job implements [JobAPI].
func (q QueueJobs) Job(ctx context.Context, r JobRequest) (Job, error) {
	return q.onJob(ctx, r, q.Queue.Get)
}

type jobMethod = func(context.Context, string) (durable.Job, error)

// ChangeJob implements [JobAPI].
func (q QueueJobs) ChangeJob(ctx context.Context, action Action, r JobRequest) (Job, error) {
	method, err := choose(action, map[Action]jobMethod{Retry: q.Queue.Retry, Cancel: q.Queue.Cancel})
	if err != nil {
		return Job{}, err
	}
	return q.onJob(ctx, r, method)
}

func (q QueueJobs) onJob(ctx context.Context, r JobRequest, method jobMethod) (Job, error) {
	if r.ID == "" {
		return Job{}, Refuse(http.StatusBadRequest, "id is missing: give the id of a job")
	}
	return withStore(ctx, q, r.Store, func(ctx context.Context, store string) (Job, error) {
		job, err := method(ctx, r.ID)
		view := JobOf(job, store)
		view.Time = time.Now()
		if q.ShowPayloads {
			view.Input, view.Result = job.Input, job.Result
		}
		return view, err
	})
}

// ChangeJobs implements [JobAPI]. If its time runs out after some progress, the result has More.
func (q QueueJobs) ChangeJobs(ctx context.Context, action Action, r BulkRequest) (BulkResult, error) {
	method, err := choose(action, map[Action]func(context.Context, durable.Filter, time.Time) (int, error){Retry: q.Queue.RetryAll, Cancel: q.Queue.CancelAll})
	if err != nil {
		return BulkResult{}, err
	}
	return withStore(ctx, q, "", func(ctx context.Context, store string) (BulkResult, error) {
		result := BulkResult{AsOf: cmp.Or(r.AsOf, time.Now())}
		if err := q.checkKind(ctx, store, r.Kind); err != nil {
			return result, err
		}
		result.Changed, err = method(ctx, durable.Filter{Kind: r.Kind, State: durable.State(r.State)}, result.AsOf)
		if result.Changed > 0 && err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			result.More, err = true, nil
		}
		return result, err
	})
}

// ChangeKind implements [JobAPI].
func (q QueueJobs) ChangeKind(ctx context.Context, action Action, r KindRequest) (Jobs, error) {
	method, err := choose(action, map[Action]func(context.Context, string) error{Pause: q.Queue.Pause, Resume: q.Queue.Resume})
	if err != nil {
		return Jobs{}, err
	}
	return withStore(ctx, q, "", func(ctx context.Context, store string) (Jobs, error) {
		if err := q.checkKind(ctx, store, r.Kind); err != nil {
			return Jobs{}, err
		}
		if err := method(ctx, r.Kind); err != nil {
			return Jobs{}, err
		}
		return q.count(ctx, store)
	})
}

// checkKind refuses a kind that has neither jobs nor a handler, since that is a typing error.
func (q QueueJobs) checkKind(ctx context.Context, store, kind string) error {
	jobs, err := q.count(ctx, store)
	if err == nil && !jobs.HasKind(kind) {
		return Refuse(http.StatusNotFound, "unknown kind %.256q: it has no jobs, and no handler here", kind)
	}
	return err
}
