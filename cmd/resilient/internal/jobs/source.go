package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

// sourceFlags say how `resilient jobs` reaches the jobs: through a program's admin
// handlers, or in their store.
type sourceFlags struct {
	processes cli.Processes
	store     jobStoreFlags
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	f.processes.Add(cmd)
	cmd.Flags().Lookup("addr").Usage = "go through the admin handler at this `URL`, and not to the store; repeat it for several processes"
	f.store.add(cmd)
	for _, name := range []string{"store", "pg-schema", "etcd-prefix"} {
		cmd.MarkFlagsMutuallyExclusive("addr", name)
	}
}

// source is where the jobs are.
type source struct {
	adminapi.JobAPI
	store *jobStore // nil with --addr
	name  string
}

// run makes a command's RunE of fn.
func (f *sourceFlags) run(fn func(*cobra.Command, []string, source) error) func(*cobra.Command, []string) error {
	return cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
		if f.processes.Given() {
			_, err := cli.Ask(cmd.Context(), &f.processes, func(processes *fleet.Fleet) (struct{}, error) {
				return struct{}{}, fn(cmd, args, source{JobAPI: processes, name: "the program's stores"})
			})
			return err
		}
		s, err := f.store.open(cmd.Context(), mustExist)
		if err != nil {
			return err
		}
		defer s.close()
		return fn(cmd, args, source{adminapi.QueueJobs{Queue: s.queue}, s, s.name})
	})
}

// The methods below learn more from a store than an admin handler would tell.

// list returns one page. Its jobs are in the first result, and not in the second.
func (s source) list(ctx context.Context, query adminapi.JobQuery) (jobs []shownJob, _ adminapi.JobList, _ error) {
	if s.store == nil {
		list, err := s.JobList(ctx, query)
		for _, job := range list.Jobs {
			jobs = append(jobs, shownJob{Job: job})
		}
		return jobs, list, err
	}
	page, err := s.store.queue.Newest(ctx, durable.Filter{Kind: query.Kind, State: durable.State(query.State)}, query.After, query.Limit)
	for _, entry := range page.Entries {
		job := s.store.show(ctx, entry.Job)
		job.Attempts, job.Cursor = nil, entry.Cursor
		if entry.Problem != nil {
			job.Error, job.Unreadable = entry.Problem.Error(), true
		}
		jobs = append(jobs, job)
	}
	return jobs, adminapi.JobList{Next: page.Next}, err
}

// get returns a job with its payloads, if the source shows them and they are no plan to repeat.
func (s source) get(ctx context.Context, id string) (shownJob, error) {
	if s.store == nil {
		job, err := s.Job(ctx, adminapi.JobRequest{ID: id})
		return withPlan(job), err
	}
	job, err := s.store.queue.Get(ctx, id)
	return s.store.show(ctx, job), s.store.explain(err)
}

// count returns how many jobs of a kind are in a state, and as of when.
func (s source) count(ctx context.Context, kind, state string) (n int, asOf time.Time, _ error) {
	if s.store != nil {
		asOf = time.Now()
		n, err := s.store.queue.Count(ctx, durable.Filter{Kind: kind, State: durable.State(state)})
		return n, asOf, err
	}
	all, err := s.Jobs(ctx)
	if err == nil {
		err = missed(all.Missed)
	}
	return kindOf(all, kind).Counts[state], all.Time, err
}

// kindOf returns zeros for a kind that is not known.
func kindOf(all adminapi.Jobs, kind string) adminapi.JobKind {
	if i := slices.IndexFunc(all.Kinds, func(k adminapi.JobKind) bool { return k.Kind == kind }); i >= 0 {
		return all.Kinds[i]
	}
	return adminapi.JobKind{}
}

// missed returns an error that names the processes which did not answer, or nil.
func missed(misses []adminapi.Miss) error {
	var problems []error
	for _, miss := range misses {
		problems = append(problems, fmt.Errorf("the jobs of %s may be left out: %s", miss.Process, miss.Error))
	}
	return errors.Join(problems...)
}

// show describes a job, with a look at whether its owner lives.
func (s *jobStore) show(ctx context.Context, job durable.Job) shownJob {
	if _, known := s.alive[job.Owner]; job.Owner != "" && !known {
		ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
		defer cancel()
		sessions, err := s.store.Sessions(ctx)
		s.alive[job.Owner] = err != nil || slices.Contains(sessions, job.Owner)
	}
	shown := showJob(job)
	shown.Abandoned = job.Owner != "" && !s.alive[job.Owner]
	return shown
}
