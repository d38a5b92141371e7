package adminapi

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/resilient/resilient/config"
)

// API is what the admin handler serves, with a method for each path. A process
// implements it as a fleet of one, and package fleet as the merged answers of many.
// An error that is no [Refusal] means that the answer is not known.
type API interface {
	Status(context.Context, StatusQuery) (Status, error)
	// Detail returns one command, and on request its [Parts].
	Detail(ctx context.Context, name string, parts bool) (Detail, error)
	Settings(context.Context, config.Scope) (Settings, error)
	// Feed returns the state changes about name, or with "" about everything: all
	// that last, and at most limit of the others.
	Feed(ctx context.Context, name string, limit int) (Feed, error)
	// Follow calls emit with the events of those kinds about name, heartbeats
	// included, until ctx ends or emit fails.
	Follow(ctx context.Context, name string, kinds []string, emit func(Event) error) error

	Changes(context.Context, ChangeQuery) (Changes, error)
	// Change does a Set, an Unset or a Reset. It fails only if it is made nowhere.
	Change(context.Context, Action, ChangeRequest) (Change, error)
	// Undo takes back what is still in force of a change. It can be repeated.
	Undo(context.Context, Reference) (Change, error)
	// Repeat sends a change again, to the processes that do not have it.
	Repeat(context.Context, Reference) (Change, error)

	JobAPI
}

// JobAPI is the part of [API] for durable jobs.
type JobAPI interface {
	Jobs(context.Context) (Jobs, error)
	JobList(context.Context, JobQuery) (JobList, error)
	Job(context.Context, JobRequest) (Job, error)
	// ChangeJob does a Retry or a Cancel, and returns the job as it then is.
	ChangeJob(context.Context, Action, JobRequest) (Job, error)
	// ChangeJobs does a Retry or a Cancel to all jobs of a kind and state.
	ChangeJobs(context.Context, Action, BulkRequest) (BulkResult, error)
	// ChangeKind does a Pause or a Resume, and returns the counts.
	ChangeKind(context.Context, Action, KindRequest) (Jobs, error)
}

// StatusQuery chooses what a [Status] has.
type StatusQuery struct {
	Filter Filter
	Group  string // only its commands match
	// Offset and Limit choose among the commands that match, worst first. Only, if
	// it is not empty, names them instead.
	Offset, Limit int
	Only          []string
	// These add the fields of the same names.
	History, Catalog, Names, Parts bool
	// Since lets a history leave out the steps that ended before it.
	Since time.Time
}

// Matches reports whether the query keeps a command.
func (q *StatusQuery) Matches(name, group string) bool {
	return (q.Group == "" || q.Group == group) && q.Filter.Matches(name, group)
}

// Choose returns the commands to describe, from all that matched.
func (q *StatusQuery) Choose(ranked []string) []string {
	if len(q.Only) == 0 {
		page := ranked[min(q.Offset, len(ranked)):]
		return page[:min(q.Limit, len(page))]
	}
	unchosen := make(map[string]bool, len(ranked))
	for _, name := range ranked {
		unchosen[name] = true
	}
	return slices.DeleteFunc(slices.Clone(q.Only), func(name string) bool {
		wanted := unchosen[name]
		unchosen[name] = false
		return !wanted
	})
}

// ChangeQuery chooses the latest Limit changes, of those with the ID or the Name if given.
type ChangeQuery struct {
	ID, Name string
	Limit    int
}

// Matches reports whether the query keeps c.
func (q ChangeQuery) Matches(c *Change) bool {
	return (q.ID == "" || q.ID == c.ID) && (q.Name == "" || q.Name == c.Name)
}

// Values returns the query as a URL has it.
func (q ChangeQuery) Values() url.Values {
	return url.Values{"id": {q.ID}, "name": {q.Name}, "limit": {strconv.Itoa(q.Limit)}}
}
