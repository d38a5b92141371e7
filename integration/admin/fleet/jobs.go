package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Jobs implements [adminapi.JobAPI]. It counts the jobs of each store once.
func (f *Fleet) Jobs(ctx context.Context) (adminapi.Jobs, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return adminapi.Jobs{}, err
	}
	jobs := adminapi.Jobs{Kinds: []adminapi.JobKind{}, Missed: stores.missed}
	kinds := make(map[string]*adminapi.JobKind)
	for _, holders := range stores.holders {
		counted := make(map[string]bool)
		for _, a := range holders {
			for _, k := range a.value.Kinds {
				sum := cmp.Or(kinds[k.Kind], &adminapi.JobKind{Kind: k.Kind, Counts: make(map[string]int)})
				if !counted[k.Kind] {
					addKind(sum, k)
				}
				sum.Registered += k.Registered
				kinds[k.Kind], counted[k.Kind] = sum, true
			}
		}
		latest := holders[0].value
		jobs.Stores = append(jobs.Stores, latest.Stores...)
		if jobs.Time.IsZero() || latest.Time.Before(jobs.Time) {
			jobs.Time = latest.Time
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		jobs.Kinds = append(jobs.Kinds, *kinds[name])
	}
	return jobs, nil
}

func addKind(sum *adminapi.JobKind, k adminapi.JobKind) {
	sum.Stores += k.Stores
	sum.Paused += k.Paused
	for state, n := range k.Counts {
		sum.Counts[state] += n
	}
	if sum.OldestDue.IsZero() || !k.OldestDue.IsZero() && k.OldestDue.Before(sum.OldestDue) {
		sum.OldestDue = k.OldestDue
	}
}

// JobList implements [adminapi.JobAPI]. It merges a page of each store.
func (f *Fleet) JobList(ctx context.Context, q adminapi.JobQuery) (adminapi.JobList, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return adminapi.JobList{}, err
	}
	query := url.Values{"kind": {q.Kind}, "state": {q.State}, "after": {q.After}, "limit": {strconv.Itoa(q.Limit)}}
	lists := readStores[adminapi.JobList](ctx, stores, adminapi.PathJobList, query)
	if err := lists.failure(); err != nil {
		return adminapi.JobList{}, err
	}
	merged, more := adminapi.JobList{Time: time.Now(), Jobs: []adminapi.Job{}, Missed: append(stores.missed, lists.missed()...)}, false
	for _, a := range lists.good() {
		more = more || a.value.Next != ""
		for _, job := range a.value.Jobs {
			job.Process = cmp.Or(job.Process, a.name)
			merged.Jobs = append(merged.Jobs, job)
		}
	}
	slices.SortStableFunc(merged.Jobs, func(a, b adminapi.Job) int { return cmp.Compare(b.Cursor, a.Cursor) })
	end := min(len(merged.Jobs), q.Size())
	for end > 0 && end < len(merged.Jobs) && merged.Jobs[end].Cursor == merged.Jobs[end-1].Cursor { // the next page would leave it out
		end++
	}
	if end > 0 && (more || end < len(merged.Jobs)) {
		merged.Next = merged.Jobs[end-1].Cursor
	}
	merged.Jobs = merged.Jobs[:end]
	return merged, nil
}

// Job implements [adminapi.JobAPI].
func (f *Fleet) Job(ctx context.Context, r adminapi.JobRequest) (adminapi.Job, error) {
	found, err := f.findJob(ctx, r)
	return found.value, err
}

// ChangeJob implements [adminapi.JobAPI], through a process that has just shown the job.
func (f *Fleet) ChangeJob(ctx context.Context, action adminapi.Action, r adminapi.JobRequest) (adminapi.Job, error) {
	found, err := f.findJob(ctx, r)
	if err != nil {
		return adminapi.Job{}, err
	}
	defer f.forget()
	f.sign(&r.Origin)
	r.Store = found.value.Store
	job, err := post[adminapi.Job](ctx, found.process, action.Path(), r)
	job.Process = found.value.Process
	return job, err
}

func (f *Fleet) findJob(ctx context.Context, r adminapi.JobRequest) (none answer[adminapi.Job], _ error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return none, err
	}
	stores = stores.keep(func(j adminapi.Jobs) bool { return r.Store == "" || slices.Contains(j.Stores, r.Store) })
	jobs := readStores[adminapi.Job](ctx, stores, adminapi.PathJob, url.Values{"id": {r.ID}, "store": {r.Store}})
	switch found := jobs.good(); {
	case len(found) == 1:
		found[0].value.Process = cmp.Or(found[0].value.Process, found[0].name)
		return found[0], nil
	case len(found) > 1:
		return none, adminapi.Refuse(http.StatusConflict, "%d stores have a job with that id: give its store too", len(found))
	case len(stores.missed) > 0 && (len(jobs.all) == 0 || isAbsent(jobs.failure())):
		return none, adminapi.Refuse(http.StatusBadGateway, "no store that answers has the job; %s: %s", stores.missed[0].Process, stores.missed[0].Error)
	case len(jobs.all) == 0:
		return none, adminapi.Refuse(http.StatusNotFound, "no process has the store %.64q", r.Store)
	}
	return none, jobs.failure()
}

// ChangeJobs implements [adminapi.JobAPI], once in each store that has the kind.
func (f *Fleet) ChangeJobs(ctx context.Context, action adminapi.Action, r adminapi.BulkRequest) (adminapi.BulkResult, error) {
	f.sign(&r.Origin)
	r.AsOf = cmp.Or(r.AsOf, time.Now())
	results, missed, err := changeStores[adminapi.BulkResult](ctx, f, r.Kind, action.BulkPath(), r)
	sum := adminapi.BulkResult{AsOf: r.AsOf, Missed: missed}
	for _, a := range results {
		sum.Changed, sum.More, sum.Missed = sum.Changed+a.value.Changed, sum.More || a.value.More, append(sum.Missed, a.value.Missed...)
	}
	return sum, err
}

// ChangeKind implements [adminapi.JobAPI], once in each store that has the kind.
func (f *Fleet) ChangeKind(ctx context.Context, action adminapi.Action, r adminapi.KindRequest) (adminapi.Jobs, error) {
	f.sign(&r.Origin)
	results, missed, err := changeStores[adminapi.Jobs](ctx, f, r.Kind, action.Path(), r)
	if err != nil {
		return adminapi.Jobs{}, err
	}
	jobs, err := f.Jobs(ctx)
	jobs.Missed = missed
	for _, a := range results {
		jobs.Missed = append(jobs.Missed, a.value.Missed...)
	}
	return jobs, err
}
