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

// jobStores is who has which store of jobs. Processes may all share one, or each have its own.
type jobStores struct{ answers[adminapi.Jobs] }

func (f *Fleet) jobStores(ctx context.Context) (jobStores, error) {
	s := jobStores{readPath(ctx, f, func(p *process) *cache[adminapi.Jobs] { return &p.jobs }, adminapi.PathJobs, nil)}
	if len(s.good()) == 0 {
		return s, s.failure()
	}
	return s, nil
}

func storeOf(a answer[adminapi.Jobs]) string { return a.value.Stores[0] }

// readers returns a process for each store, or only for the one with that id.
func (s jobStores) readers(only string) (processes []*process) {
	seen := make(map[string]bool)
	for _, a := range s.good() {
		if !seen[storeOf(a)] && (only == "" || slices.Contains(a.value.Stores, only)) {
			seen[storeOf(a)], processes = true, append(processes, a.process)
		}
	}
	return processes
}

// Jobs counts the jobs of each store once.
func (f *Fleet) Jobs(ctx context.Context) (adminapi.Jobs, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return adminapi.Jobs{}, err
	}
	type place struct{ store, kind string }
	counted, ids := make(map[place]bool), make(map[string]bool)
	kinds := make(map[string]adminapi.JobKind)
	for _, a := range stores.good() {
		ids[storeOf(a)] = true
		for _, k := range a.value.Kinds {
			sum, ok := kinds[k.Kind]
			if !ok {
				sum = adminapi.JobKind{Kind: k.Kind, Counts: make(map[string]int)}
			}
			sum.Registered += k.Registered
			if at := (place{storeOf(a), k.Kind}); !counted[at] {
				counted[at] = true
				addKind(&sum, k)
			}
			kinds[k.Kind] = sum
		}
	}
	jobs := adminapi.Jobs{Time: time.Now(), Kinds: []adminapi.JobKind{}, Stores: slices.Sorted(maps.Keys(ids)), Missed: stores.missed()}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		jobs.Kinds = append(jobs.Kinds, kinds[name])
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

// JobList returns the first jobs of a kind and state from all stores.
func (f *Fleet) JobList(ctx context.Context, kind, state string, limit int) (adminapi.JobList, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return adminapi.JobList{}, err
	}
	query := url.Values{"kind": {kind}, "state": {state}, "limit": {strconv.Itoa(limit)}}
	lists := answers[adminapi.JobList]{all: askAll(ctx, stores.readers(""), f.config.Wait, func(ctx context.Context, p *process) (adminapi.JobList, error) {
		return get[adminapi.JobList](ctx, p, adminapi.PathJobList, query)
	})}
	if len(lists.good()) == 0 {
		return adminapi.JobList{}, lists.failure()
	}
	merged := adminapi.JobList{Jobs: []adminapi.Job{}, Missed: append(stores.missed(), lists.missed()...)}
	for _, a := range lists.good() {
		merged.More = merged.More || a.value.More
		for _, job := range a.value.Jobs {
			job.Process = a.name
			merged.Jobs = append(merged.Jobs, job)
		}
	}
	when := func(j adminapi.Job) time.Time { return cmp.Or(j.Finished, j.Due, j.Created) }
	slices.SortStableFunc(merged.Jobs, func(a, b adminapi.Job) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), when(a).Compare(when(b))) })
	merged.More, merged.Jobs = merged.More || len(merged.Jobs) > limit, merged.Jobs[:min(len(merged.Jobs), limit)]
	return merged, nil
}

// Job returns a job with its attempts.
func (f *Fleet) Job(ctx context.Context, r adminapi.JobRequest) (adminapi.Job, error) {
	found, err := f.findJob(ctx, r)
	return found.value, err
}

// ChangeJob posts r to path, which retries or cancels, in a process that has the job.
func (f *Fleet) ChangeJob(ctx context.Context, path string, r adminapi.JobRequest) (adminapi.Job, error) {
	found, err := f.findJob(ctx, r)
	if err != nil {
		return adminapi.Job{}, err
	}
	job, err := post[adminapi.Job](ctx, found.process, path, adminapi.JobRequest{ID: r.ID, Store: found.value.Store})
	job.Process = found.name
	return job, err
}

func (f *Fleet) findJob(ctx context.Context, r adminapi.JobRequest) (none answer[adminapi.Job], _ error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return none, err
	}
	readers := stores.readers(r.Store)
	if len(readers) == 0 {
		return none, adminapi.Refuse(http.StatusNotFound, "no process that answers has the store %.64q", r.Store)
	}
	jobs := answers[adminapi.Job]{all: askAll(ctx, readers, f.config.Wait, func(ctx context.Context, p *process) (adminapi.Job, error) {
		return get[adminapi.Job](ctx, p, adminapi.PathJob, url.Values{"id": {r.ID}, "store": {r.Store}})
	})}
	switch found := jobs.good(); len(found) {
	case 0:
		return none, jobs.failure()
	case 1:
		found[0].value.Process = found[0].name
		return found[0], nil
	default:
		return none, adminapi.Refuse(http.StatusConflict, "%d stores have a job with that id: give its store too", len(found))
	}
}

// ChangeKind posts r to path, which pauses or resumes, once for each store. Its
// reach has every process of the stores that took it.
func (f *Fleet) ChangeKind(ctx context.Context, path string, r adminapi.KindRequest) (adminapi.Jobs, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return adminapi.Jobs{}, err
	}
	// A kind with no jobs is known only where it is registered.
	byStore := make(map[string]*process)
	for _, a := range stores.good() {
		if byStore[storeOf(a)] == nil || slices.ContainsFunc(a.value.Kinds, func(k adminapi.JobKind) bool { return k.Kind == r.Kind }) {
			byStore[storeOf(a)] = a.process
		}
	}
	problems := make(map[*process]error)
	for _, a := range askAll(ctx, slices.Collect(maps.Values(byStore)), f.changeWait(), func(ctx context.Context, p *process) (adminapi.Jobs, error) {
		return post[adminapi.Jobs](ctx, p, path, r)
	}) {
		problems[a.process] = a.err
	}
	for i, a := range stores.all {
		a.forget()
		switch {
		case a.err == nil:
			stores.all[i].err = problems[byStore[storeOf(a)]]
		case a.known().isOld():
			stores.all[i].err = adminapi.Refuse(http.StatusConflict, "its release cannot pause jobs")
		}
	}
	if len(stores.good()) == 0 {
		return adminapi.Jobs{}, stores.failure()
	}
	jobs, err := f.Jobs(ctx)
	jobs.Reach = stores.reach()
	return jobs, err
}
