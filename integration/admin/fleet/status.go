package fleet

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

// Status implements [adminapi.API]. If no process answers there is an error too, and
// the status has only the processes. It has histories only with [Config.Serve].
func (f *Fleet) Status(ctx context.Context, q adminapi.StatusQuery) (adminapi.Status, error) {
	statuses := f.statuses(ctx)
	status := adminapi.Status{
		Time: time.Now(), Started: f.started, Commands: []adminapi.Command{},
		Fleet: adminapi.Fleet{Store: f.config.Store, Unresolved: statuses.unresolved, Processes: describeProcesses(statuses)},
	}
	var histories []*adminapi.History
	rows := make(map[string][]row)
	for _, a := range statuses.good() {
		known := a.known()
		for i := range a.value.Commands {
			c := &a.value.Commands[i]
			rows[c.Name] = append(rows[c.Name], row{a.name, &known, c})
		}
		histories = append(histories, a.value.Summary.History)
		status.AllowsChaos = status.AllowsChaos || a.value.AllowsChaos
		status.HasJobs = status.HasJobs || a.value.HasJobs
		status.Fleet.Store = cmp.Or(status.Fleet.Store, a.value.Fleet.Store)
	}
	var (
		tally   adminapi.Tally
		matched []adminapi.Ranked
	)
	for name, same := range rows {
		verdict := mergeVerdict(same)
		tally.Add(&verdict, verdict.ErrorRate)
		if q.Matches(name, verdict.Group) {
			matched = append(matched, adminapi.Ranked{Name: name, Rank: verdict.Rank()})
		}
	}
	ranked := adminapi.SortNames(matched)
	status.Summary, status.Matched = tally.Summary(), len(ranked)
	for _, name := range q.Choose(ranked) {
		status.Commands = append(status.Commands, mergeCommand(rows[name], q.History, q.Parts))
	}
	if q.History {
		status.Summary.History = mergeHistories(histories)
	}
	if q.Names {
		status.Names = ranked
	}
	if q.Catalog {
		status.Catalog = catalog.Describe()
	}
	return status, statuses.failure()
}

func (f *Fleet) statuses(ctx context.Context) answers[adminapi.Status] {
	f.mu.Lock()
	f.asked = time.Now()
	f.mu.Unlock()
	statuses := read(ctx, f, func(p *process) *request[adminapi.Status] { return p.statuses.start("", p.fetchStatus) })
	if ctx.Err() == nil { // otherwise the processes were not given their time
		for _, a := range statuses.all {
			a.noteStatus(a.err)
		}
	}
	return statuses
}

// fetchStatus asks only for the steps of the history that it does not have yet.
func (p *process) fetchStatus() (adminapi.Status, error) {
	query, before := url.Values{"parts": {"true"}}, p.known()
	if p.fleet.config.Serve {
		query.Set("history", "true")
		if before.status != nil && before.status.Summary.History != nil {
			query.Set("since", before.status.Summary.History.End.Format(time.RFC3339Nano))
		}
	}
	status, err := get[adminapi.Status](p.ctx, p, adminapi.PathStatus, query)
	if err != nil {
		return status, err
	}
	for i := range status.Commands {
		p.adopt(&status.Commands[i])
	}
	if last := p.known().status; last != nil {
		extendHistories(&status, last)
	}
	p.update(func(s *state) { s.keep(&status) })
	return status, nil
}

// adopt names p in the errors of a command that it has just sent.
func (p *process) adopt(c *adminapi.Command) {
	if c.LastError != nil {
		c.LastError.Process = cmp.Or(c.LastError.Process, p.name)
	}
	if c.Trouble != nil && c.Trouble.Error != nil {
		c.Trouble.Error.Process = cmp.Or(c.Trouble.Error.Process, p.name)
	}
}

// describeProcesses lists them worst first. For an address that is itself a fleet's
// dashboard, it lists the processes behind that.
func describeProcesses(statuses answers[adminapi.Status]) []adminapi.Process {
	all := []adminapi.Process{}
	for _, a := range statuses.all {
		own := a.value.Fleet.Processes
		if a.err != nil {
			own = []adminapi.Process{{Error: errorText(a.err)}}
		}
		for _, p := range own {
			if p.Name == "" {
				a.describe(&p)
			}
			all = append(all, p)
		}
	}
	slices.SortStableFunc(all, func(a, b adminapi.Process) int { return slices.Compare(gravity(b), gravity(a)) })
	return all
}

// describe adds what the fleet knows of p.
func (p *process) describe(d *adminapi.Process) {
	known := p.known()
	d.Name, d.Instance, d.LastAnswer = p.name, known.instance, known.lastAnswer
	if time.Since(p.joined) < noteworthy {
		d.Joined = p.joined
	}
	if time.Since(known.restarted) < noteworthy {
		d.Restarted, d.Lost = known.restarted, known.lost
	}
}

// gravity is higher for a process that is worse. It is coarse, so that processes keep their places.
func gravity(p adminapi.Process) []int {
	if p.Summary == nil {
		return []int{1}
	}
	return []int{0, p.Summary.Health[adminapi.Failing], p.Summary.Health[adminapi.Degraded], int(p.Summary.ErrorRate * 10)}
}
