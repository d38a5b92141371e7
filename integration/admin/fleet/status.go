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

// Status returns every command of the fleet, worst first. If no process answers
// there is an error too, and the status has only the processes.
func (f *Fleet) Status(ctx context.Context) (adminapi.Status, error) {
	statuses := f.statuses(ctx)
	status := adminapi.Status{
		Time: time.Now(), Started: f.started, Commands: []adminapi.Command{}, Catalog: catalog.Describe(),
		Fleet: &adminapi.Fleet{Store: f.config.Store, Unresolved: statuses.unresolved, Processes: []adminapi.Process{}},
	}
	for _, a := range statuses.all {
		status.Fleet.Processes = append(status.Fleet.Processes, describeProcess(a)...)
	}
	good := statuses.good()
	rows := make(map[string][]row)
	var histories []*adminapi.History
	for _, a := range good {
		for i := range a.value.Commands {
			c := &a.value.Commands[i]
			rows[c.Name] = append(rows[c.Name], row{a.name, c})
		}
		histories = append(histories, a.value.Summary.History)
		status.AllowsChaos = status.AllowsChaos || a.value.AllowsChaos
		status.HasJobs = status.HasJobs || a.value.HasJobs
	}
	for _, same := range rows {
		status.Commands = append(status.Commands, mergeCommand(same))
	}
	slices.SortFunc(status.Commands, func(a, b adminapi.Command) int {
		return cmp.Or(cmp.Compare(a.Rank(), b.Rank()), cmp.Compare(a.Name, b.Name))
	})
	status.Matched, status.Summary = len(status.Commands), summarize(status.Commands)
	status.Summary.History = mergeHistories(histories)
	if len(good) == 0 {
		return status, statuses.failure()
	}
	return status, nil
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
	if p.fleet.config.Watch {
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
	switch last := p.known(); {
	case last.status == nil:
	case last.isOld() && totalCalls(&status) < totalCalls(last.status):
		p.noteRestart()
	default:
		extendHistories(&status, last.status)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = &status
	return status, nil
}

func totalCalls(s *adminapi.Status) (calls uint64) {
	for i := range s.Commands {
		calls += s.Commands[i].Calls
	}
	return calls
}

// adopt completes a command that p has just sent.
func (p *process) adopt(c *adminapi.Command) {
	if c.LastError != nil {
		c.LastError.Process = p.name
	}
	if c.Trouble != nil && c.Trouble.Error != nil {
		c.Trouble.Error.Process = p.name
	}
	if c.Stats == nil {
		c.Stats = make(adminapi.Values)
	}
	if c.Outcomes.Calls() == 0 {
		c.Outcomes = estimateOutcomes(c.Recent)
	}
}

// describeProcess also lists the processes that are unreachable behind an address
// that is itself a fleet's dashboard.
func describeProcess(a answer[adminapi.Status]) []adminapi.Process {
	known := a.known()
	recent := func(t time.Time) time.Time {
		if time.Since(t) > noteworthy {
			return time.Time{}
		}
		return t
	}
	p := adminapi.Process{
		Name: a.name, LastAnswer: known.lastAnswer, Started: a.value.Started,
		Joined: recent(a.joined), Restarted: recent(known.restarted), OldAPI: known.isOld(),
	}
	if a.err != nil {
		p.Error = errorText(a.err)
		return []adminapi.Process{p}
	}
	p.Summary = new(a.value.Summary)
	p.Summary.History = nil
	all := []adminapi.Process{p}
	if a.value.Fleet != nil {
		all = append(all, slices.DeleteFunc(slices.Clone(a.value.Fleet.Processes), func(p adminapi.Process) bool { return p.Error == "" })...)
	}
	return all
}

func summarize(commands []adminapi.Command) adminapi.Summary {
	s := adminapi.Summary{Commands: len(commands), Health: make(map[adminapi.Health]int)}
	for _, health := range adminapi.WorstFirst {
		s.Health[health] = 0
	}
	var errors float64 // a second
	for i := range commands {
		c := &commands[i]
		s.Health[c.Health]++
		s.Rate, errors = s.Rate+c.Rate, errors+c.Rate*c.ErrorRate
	}
	if s.Rate > 0 {
		s.Rate, s.ErrorRate = adminapi.Round(s.Rate, 100), adminapi.Round(errors/s.Rate, 1e4)
	}
	return s
}
