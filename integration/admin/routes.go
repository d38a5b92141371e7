package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// routes is the one table of paths, for a process and for a fleet.
func (s *server) routes() map[string]endpoint {
	all := map[string]endpoint{
		adminapi.PathStatus:   answering(s.status),
		adminapi.PathCommand:  answering(s.detail),
		adminapi.PathSettings: answering(s.settings),
		adminapi.PathCheck:    answering(checkValue),
		adminapi.PathFeed:     answering(s.feed),
		adminapi.PathEvents:   {http.MethodGet, s.stream},
		adminapi.PathAccess:   {http.MethodGet, s.access},
		adminapi.PathChanges:  answering(s.changes),
		adminapi.PathUndo:     changing(s, s.refer("undo", s.api.Undo)),
		adminapi.PathRepeat:   changing(s, s.refer("repeat", s.api.Repeat)),
		adminapi.PathJobs:     answering(s.jobs),
		adminapi.PathJobList:  answering(s.jobList),
		adminapi.PathJob:      answering(s.job),
	}
	for _, action := range []adminapi.Action{adminapi.Set, adminapi.Unset, adminapi.Reset} {
		all[action.Path()] = changing(s, s.changeSettings(action))
	}
	for _, action := range []adminapi.Action{adminapi.Retry, adminapi.Cancel} {
		all[action.Path()], all[action.BulkPath()] = changing(s, s.changeJob(action)), changing(s, s.changeJobs(action))
	}
	for _, action := range []adminapi.Action{adminapi.Pause, adminapi.Resume} {
		all[action.Path()] = changing(s, s.changeKind(action))
	}
	return all
}

func (s *server) status(ctx context.Context, p *params) (adminapi.Status, error) {
	q := adminapi.StatusQuery{
		Filter: adminapi.ParseFilter(p.text("filter", maxFilter)), Group: p.Get("group"), Only: p.Values["name"],
		Offset: p.count("offset", 0), Limit: p.count("limit", math.MaxInt), Since: p.time("since"),
		History: p.on("history"), Catalog: p.on("catalog"), Names: p.on("names"), Parts: p.on("parts"),
	}
	if p.err != nil {
		return adminapi.Status{}, p.err
	}
	status, _ := s.api.Status(ctx, q) // it says of each process why that did not answer
	return status, nil
}

func (s *server) detail(ctx context.Context, p *params) (adminapi.Detail, error) {
	name, parts := p.name(), p.on("parts")
	if p.err != nil {
		return adminapi.Detail{}, p.err
	}
	return s.api.Detail(ctx, name, parts)
}

func (s *server) settings(ctx context.Context, p *params) (adminapi.Settings, error) {
	scope := config.Scope{Name: p.name(), IsGroup: p.on("is_group")}
	if p.err != nil {
		return adminapi.Settings{}, p.err
	}
	return s.api.Settings(ctx, scope)
}

// checkValue reads a value as a change would, so that a client can know what it is
// about to set before it asks its user.
func checkValue(_ context.Context, p *params) (checked adminapi.Checked, _ error) {
	values, err := config.Values{}.With(p.Get("key"), p.Get("value"))
	for _, value := range values.All() {
		checked.Value = value
	}
	return checked, refusal(err)
}

func (s *server) feed(ctx context.Context, p *params) (adminapi.Feed, error) {
	limit := p.count("limit", math.MaxInt32)
	if p.err != nil {
		return adminapi.Feed{}, p.err
	}
	return s.api.Feed(ctx, p.Get("name"), limit)
}

func (s *server) changes(ctx context.Context, p *params) (adminapi.Changes, error) {
	q := adminapi.ChangeQuery{ID: p.Get("id"), Name: p.Get("name"), Limit: p.count("limit", adminapi.MaxChanges)}
	if p.err != nil {
		return adminapi.Changes{}, p.err
	}
	return s.api.Changes(ctx, q)
}

func (s *server) changeSettings(action adminapi.Action) func(adminapi.ChangeRequest) change[adminapi.Changed] {
	return func(r adminapi.ChangeRequest) change[adminapi.Changed] {
		return change[adminapi.Changed]{summary{string(action), r.Name, asked(action, r.Intent)}, &r.Origin, func(ctx context.Context) (adminapi.Changed, string, error) {
			c, err := s.api.Change(ctx, action, r)
			return s.changed(ctx, c, err)
		}}
	}
}

func (s *server) refer(verb string, act func(context.Context, adminapi.Reference) (adminapi.Change, error)) func(adminapi.Reference) change[adminapi.Changed] {
	return func(r adminapi.Reference) change[adminapi.Changed] {
		origin := adminapi.Origin{ID: r.ID, By: r.By, Via: r.Via}
		return change[adminapi.Changed]{summary{verb, r.ID, verb + " the change"}, &origin, func(ctx context.Context) (adminapi.Changed, string, error) {
			if r.ID == "" {
				return adminapi.Changed{}, "", adminapi.Refuse(http.StatusBadRequest, "id is missing: give that of a change")
			}
			c, err := act(ctx, adminapi.Reference{ID: r.ID, By: origin.By, Via: origin.Via})
			return s.changed(ctx, c, err)
		}}
	}
}

// changed adds the settings that a change has left, and words it for the log.
func (s *server) changed(ctx context.Context, c adminapi.Change, err error) (adminapi.Changed, string, error) {
	if err != nil {
		return adminapi.Changed{}, "", err
	}
	after, _ := s.api.Settings(ctx, c.Scope) // the change stands, even if they cannot be read now
	var lines []string
	for _, line := range c.Report {
		lines = append(lines, line.Text)
	}
	return adminapi.Changed{Settings: after, Change: c}, strings.Join(lines, ". "), nil
}

func asked(action adminapi.Action, in adminapi.Intent) string {
	words := in.Named()
	for i, key := range words {
		if value, ok := in.Values[key]; ok {
			words[i] += "=" + value
		}
	}
	switch text := strings.Join(words, ", "); {
	case action == adminapi.Reset:
		return "close the circuit"
	case in.Everywhere:
		return cmp.Or(text, "all overrides") + " everywhere"
	default:
		return cmp.Or(text, "all overrides")
	}
}

func (s *server) jobs(ctx context.Context, _ *params) (adminapi.Jobs, error) { return s.api.Jobs(ctx) }

func (s *server) jobList(ctx context.Context, p *params) (adminapi.JobList, error) {
	q := adminapi.JobQuery{Kind: p.Get("kind"), State: p.Get("state"), After: p.Get("after"), Limit: p.count("limit", 0)}
	if p.err != nil {
		return adminapi.JobList{}, p.err
	}
	return s.api.JobList(ctx, q)
}

func (s *server) job(ctx context.Context, p *params) (adminapi.Job, error) {
	return s.shown(s.api.Job(ctx, adminapi.JobRequest{ID: p.Get("id"), Store: p.Get("store")}))
}

// shown leaves out the payloads unless this handler is to show them.
func (s *server) shown(job adminapi.Job, err error) (adminapi.Job, error) {
	if !s.options.ShowPayloads {
		job.Input, job.Result = nil, nil
	}
	return job, err
}

func (s *server) changeJob(action adminapi.Action) func(adminapi.JobRequest) change[adminapi.Job] {
	return func(r adminapi.JobRequest) change[adminapi.Job] {
		return change[adminapi.Job]{summary{string(action), r.ID, "the job"}, &r.Origin, func(ctx context.Context) (adminapi.Job, string, error) {
			job, err := s.shown(s.api.ChangeJob(ctx, action, r))
			return job, "state=" + job.State, err
		}}
	}
}

func (s *server) changeJobs(action adminapi.Action) func(adminapi.BulkRequest) change[adminapi.BulkResult] {
	return func(r adminapi.BulkRequest) change[adminapi.BulkResult] {
		return change[adminapi.BulkResult]{summary{string(action), r.Kind, "all " + r.State + " jobs"}, &r.Origin, func(ctx context.Context) (adminapi.BulkResult, string, error) {
			result, err := s.api.ChangeJobs(ctx, action, r)
			return result, fmt.Sprint("jobs=", result.Changed, describeMissed(result.Missed)), err
		}}
	}
}

func (s *server) changeKind(action adminapi.Action) func(adminapi.KindRequest) change[adminapi.Jobs] {
	return func(r adminapi.KindRequest) change[adminapi.Jobs] {
		return change[adminapi.Jobs]{summary{string(action), r.Kind, "the kind"}, &r.Origin, func(ctx context.Context) (adminapi.Jobs, string, error) {
			jobs, err := s.api.ChangeKind(ctx, action, r)
			return jobs, string(action) + "d" + describeMissed(jobs.Missed), err
		}}
	}
}

func describeMissed(missed []adminapi.Miss) (text string) {
	for _, miss := range missed {
		text += ", missed " + miss.Process
	}
	return text
}
