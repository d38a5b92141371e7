package admin

import (
	"context"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// storeTimeout bounds the work of one request on the store of jobs.
const storeTimeout = 4 * time.Second

// ChangeJob implements [adminapi.JobAPI].
func (p *process) ChangeJob(ctx context.Context, action adminapi.Action, r adminapi.JobRequest) (adminapi.Job, error) {
	job, err := p.QueueJobs.ChangeJob(ctx, action, r)
	if err == nil {
		p.noteJobs(ctx, jobRecord(r.Origin, action, r.ID))
	}
	return job, err
}

// ChangeJobs implements [adminapi.JobAPI].
func (p *process) ChangeJobs(ctx context.Context, action adminapi.Action, r adminapi.BulkRequest) (adminapi.BulkResult, error) {
	result, err := p.QueueJobs.ChangeJobs(ctx, action, r)
	if result.Changed > 0 {
		made := jobRecord(r.Origin, action, r.Kind)
		made.change.State, made.result.Jobs = r.State, result.Changed
		p.noteJobs(ctx, made)
	}
	return result, err
}

// ChangeKind implements [adminapi.JobAPI].
func (p *process) ChangeKind(ctx context.Context, action adminapi.Action, r adminapi.KindRequest) (adminapi.Jobs, error) {
	jobs, err := p.QueueJobs.ChangeKind(ctx, action, r)
	if err == nil {
		p.noteJobs(ctx, jobRecord(r.Origin, action, r.Kind))
	}
	return jobs, err
}

func jobRecord(origin adminapi.Origin, action adminapi.Action, name string) *record {
	return newRecord(origin, action, adminapi.Intent{Scope: config.Scope{Name: name}})
}

// noteJobs lists a change of jobs. The parts of one with the same ID add up.
func (p *process) noteJobs(ctx context.Context, made *record) {
	// The jobs have changed, whether or not the journal can be had.
	_, _ = withJournal(ctx, p, func(j *journal) (*record, error) {
		if begun := j.find(made.change.ID); begun != nil {
			begun.result.Jobs += made.result.Jobs
		} else {
			j.add(made)
		}
		return made, nil
	})
}
