package admin

import (
	"context"
	"log/slog"
	"maps"
	"net/http"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Options says who may make changes. With the zero value nobody may.
type Options struct {
	// Token allows changes by requests with "Authorization: Bearer" and this
	// text; the dashboard asks for it. Spaces around it are ignored, and an empty
	// one is none.
	Token string
	// Authorize allows a change by returning a nil error, and the user's name for
	// the log. Its error is shown to the client. It is also asked when the
	// dashboard wants to know whether to offer changes. If there is a Token too, a
	// request must pass both.
	Authorize func(*http.Request) (user string, err error)
	// Jobs, if there is a queue, adds its durable jobs: anybody who can read sees
	// their ids and errors, and who may make changes can retry, cancel and pause.
	Jobs *durable.Queue
	// ShowPayloads also shows each job's input and result, to anybody who can read.
	ShowPayloads bool
	// Logger gets a record of each change. Defaults to slog.Default().
	Logger *slog.Logger
}

type handler struct {
	*server
	reg     *command.Registry
	history *history
	feed    feed
}

// New returns the dashboard and API for reg. From now until ctx ends it keeps
// the last ten minutes of every command, on one goroutine, so make it when the
// program starts. Once ctx has ended, streams close and the API answers 503.
func New(ctx context.Context, reg *command.Registry, options Options) http.Handler {
	h := &handler{server: newServer(ctx, options), reg: reg, history: newHistory(reg)}
	j := jobs{options.Jobs, options.ShowPayloads}
	maps.Copy(h.endpoints, map[string]endpoint{
		adminapi.PathStatus:   answering(h.status),
		adminapi.PathCommand:  answering(h.detail),
		adminapi.PathSettings: answering(h.explain),
		adminapi.PathFeed:     answering(h.latestChanges),
		adminapi.PathEvents:   {http.MethodGet, h.stream},
		adminapi.PathSet:      changing(h.server, h.set),
		adminapi.PathUnset:    changing(h.server, h.unset),
		adminapi.PathUndo:     changing(h.server, h.undo),
		adminapi.PathReset:    changing(h.server, h.reset),

		adminapi.PathJobs:      answering(j.counts),
		adminapi.PathJobList:   answering(j.list),
		adminapi.PathJob:       answering(j.get),
		adminapi.PathJobRetry:  changing(h.server, j.changeJob("retry", (*durable.Queue).Retry)),
		adminapi.PathJobCancel: changing(h.server, j.changeJob("cancel", (*durable.Queue).Cancel)),
		adminapi.PathJobPause:  changing(h.server, j.changeKind("pause", (*durable.Queue).Pause)),
		adminapi.PathJobResume: changing(h.server, j.changeKind("resume", (*durable.Queue).Resume)),
	})
	context.AfterFunc(ctx, reg.Events().Observe(h.feed.add, stateChanges...))
	h.history.start(ctx)
	return h.server
}
