package admin

import (
	"context"
	"net/url"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

func (h *fleetHandler) jobs(ctx context.Context, _ url.Values) (adminapi.Jobs, error) {
	return relayed(h.fleet.Jobs(ctx))
}

func (h *fleetHandler) jobList(ctx context.Context, query url.Values) (adminapi.JobList, error) {
	filter, limit, err := parseJobList(query)
	if err != nil {
		return adminapi.JobList{}, err
	}
	return relayed(h.fleet.JobList(ctx, filter.Kind, string(filter.State), limit))
}

func (h *fleetHandler) job(ctx context.Context, query url.Values) (adminapi.Job, error) {
	return h.shown(h.fleet.Job(ctx, jobRequest(query)))
}

// shown leaves out the payloads that a process shows but the fleet's handler must not.
func (h *fleetHandler) shown(job adminapi.Job, err error) (adminapi.Job, error) {
	if !h.options.ShowPayloads {
		job.Input, job.Result = nil, nil
	}
	return relayed(job, err)
}

func (h *fleetHandler) changeJob(verb, path string) func(adminapi.JobRequest) change[adminapi.Job] {
	return func(r adminapi.JobRequest) change[adminapi.Job] {
		return change[adminapi.Job]{summary{verb, r.ID, verb + " the job"}, func(ctx context.Context) (adminapi.Job, string, error) {
			job, err := h.shown(h.fleet.ChangeJob(ctx, path, r))
			return job, "state=" + job.State, err
		}}
	}
}

func (h *fleetHandler) changeKind(verb, path string) func(adminapi.KindRequest) change[adminapi.Jobs] {
	return func(r adminapi.KindRequest) change[adminapi.Jobs] {
		return change[adminapi.Jobs]{summary{verb, r.Kind, verb + " the kind"}, func(ctx context.Context) (adminapi.Jobs, string, error) {
			jobs, err := relayed(h.fleet.ChangeKind(context.WithoutCancel(ctx), path, r))
			return jobs, describeReach(jobs.Reach), err
		}}
	}
}
