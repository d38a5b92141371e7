package admin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/redact"
)

// storeTimeout bounds the work of one request on the store of jobs.
const storeTimeout = 4 * time.Second

// jobs serves the paths of durable jobs for one process.
type jobs struct {
	queue        *durable.Queue // nil if there is none
	showPayloads bool
}

// withStore runs use with the id of the queue's store, which must be wanted unless that is empty.
func withStore[T any](ctx context.Context, j jobs, wanted string, use func(ctx context.Context, store string) (T, error)) (answer T, _ error) {
	if j.queue == nil {
		return answer, adminapi.Refuse(http.StatusNotFound, "there are no jobs to show: the program must give the handler Options.Jobs")
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	store, err := j.queue.StoreID(ctx)
	if err == nil && wanted != "" && wanted != store {
		return answer, adminapi.Refuse(http.StatusNotFound, "this process does not have the store %.64q", wanted)
	}
	if err == nil {
		answer, err = use(ctx, store)
	}
	return answer, jobProblem(err)
}

// jobProblem gives an error of the queue its status.
func jobProblem(err error) error {
	status := http.StatusServiceUnavailable
	switch _, refused := errors.AsType[*adminapi.Refusal](err); {
	case err == nil, refused:
		return err
	case errors.Is(err, durable.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, durable.ErrWrongState):
		status = http.StatusConflict
	case errors.Is(err, durable.ErrUnreadable):
		status = http.StatusUnprocessableEntity
	}
	return adminapi.Refuse(status, "%v", err)
}

func (j jobs) counts(ctx context.Context, _ url.Values) (adminapi.Jobs, error) {
	return withStore(ctx, j, "", j.count)
}

func (j jobs) count(ctx context.Context, store string) (adminapi.Jobs, error) {
	stats, err := j.queue.Stats(ctx)
	all, activity := adminapi.Jobs{Time: time.Now(), Kinds: []adminapi.JobKind{}, Stores: []string{store}}, j.queue.Activity()
	for _, st := range stats {
		k := adminapi.JobKind{Kind: st.Kind, Counts: make(map[string]int), OldestDue: st.OldestDue, Stores: 1}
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

func parseJobList(query url.Values) (f durable.Filter, limit int, err error) {
	f = durable.Filter{Kind: query.Get("kind"), State: durable.State(query.Get("state"))}
	// With no state, a list would read every job to find those of a kind.
	if err := check.OneOf("state", f.State, durable.Waiting, durable.Running, durable.Succeeded, durable.Failed, durable.Canceled); err != nil {
		return f, 0, adminapi.Refuse(http.StatusBadRequest, "%v", err)
	}
	limit, err = countParam(query, "limit", adminapi.DefaultJobList)
	return f, min(limit, adminapi.MaxJobList), err
}

func (j jobs) list(ctx context.Context, query url.Values) (adminapi.JobList, error) {
	filter, limit, err := parseJobList(query)
	if err != nil {
		return adminapi.JobList{}, err
	}
	return withStore(ctx, j, "", func(ctx context.Context, store string) (adminapi.JobList, error) {
		list := adminapi.JobList{Jobs: []adminapi.Job{}}
		for job, err := range j.queue.List(ctx, filter) {
			if err != nil && !errors.Is(err, durable.ErrUnreadable) {
				return list, err
			}
			if len(list.Jobs) == limit {
				list.More = true
				break
			}
			row := adminapi.JobOf(job, store)
			row.Attempts = nil
			if err != nil {
				row.Kind, row.State, row.Error = filter.Kind, string(filter.State), redact.Error(err, maxLastError)
			}
			list.Jobs = append(list.Jobs, row)
		}
		return list, nil
	})
}

func jobRequest(query url.Values) adminapi.JobRequest {
	return adminapi.JobRequest{ID: query.Get("id"), Store: query.Get("store")}
}

func (j jobs) get(ctx context.Context, query url.Values) (adminapi.Job, error) {
	return j.onJob(ctx, jobRequest(query), (*durable.Queue).Get)
}

// jobAction is a method of a queue that returns a job as it then is.
type jobAction func(*durable.Queue, context.Context, string) (durable.Job, error)

func (j jobs) onJob(ctx context.Context, r adminapi.JobRequest, action jobAction) (adminapi.Job, error) {
	if r.ID == "" {
		return adminapi.Job{}, adminapi.Refuse(http.StatusBadRequest, "id is missing: give the id of a job")
	}
	return withStore(ctx, j, r.Store, func(ctx context.Context, store string) (adminapi.Job, error) {
		job, err := action(j.queue, ctx, r.ID)
		full := adminapi.JobOf(job, store)
		if j.showPayloads {
			full.Input, full.Result = job.Input, job.Result
		}
		return full, err
	})
}

func (j jobs) changeJob(verb string, action jobAction) func(adminapi.JobRequest) change[adminapi.Job] {
	return func(r adminapi.JobRequest) change[adminapi.Job] {
		return change[adminapi.Job]{summary{verb, r.ID, verb + " the job"}, func(ctx context.Context) (adminapi.Job, string, error) {
			job, err := j.onJob(ctx, r, action)
			return job, "state=" + job.State, err
		}}
	}
}

// changeKind refuses a kind that has neither jobs nor a handler, since that is a typing error.
func (j jobs) changeKind(verb string, action func(*durable.Queue, context.Context, string) error) func(adminapi.KindRequest) change[adminapi.Jobs] {
	return func(r adminapi.KindRequest) change[adminapi.Jobs] {
		return change[adminapi.Jobs]{summary{verb, r.Kind, verb + " the kind"}, func(ctx context.Context) (adminapi.Jobs, string, error) {
			after, err := withStore(ctx, j, "", func(ctx context.Context, store string) (adminapi.Jobs, error) {
				before, err := j.count(ctx, store)
				if err != nil {
					return before, err
				}
				if !slices.ContainsFunc(before.Kinds, func(k adminapi.JobKind) bool { return k.Kind == r.Kind }) {
					return before, adminapi.Refuse(http.StatusNotFound, "unknown kind %.256q: it has no jobs, and no handler here", r.Kind)
				}
				if err := action(j.queue, ctx, r.Kind); err != nil {
					return before, err
				}
				return j.count(ctx, store)
			})
			return after, verb + "d", err
		}}
	}
}
