package admin

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/ops/adminapi"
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
	// Logger gets a record of each change. Defaults to slog.Default().
	Logger *slog.Logger
}

type handler struct {
	reg     *command.Registry
	options Options
	done    <-chan struct{}

	history *history
	feed    feed
	streams chan struct{} // holds a value for each open stream
	origins http.CrossOriginProtection
	denials rate.Sometimes
}

// New returns the dashboard and API for reg. From now until ctx ends it keeps
// the last ten minutes of every command, on one goroutine, so make it when the
// program starts. Once ctx has ended, streams close and the API answers 503.
func New(ctx context.Context, reg *command.Registry, options Options) http.Handler {
	options.Token = strings.TrimSpace(options.Token)
	h := &handler{
		reg: reg, options: options, done: ctx.Done(),
		history: newHistory(reg),
		streams: make(chan struct{}, maxStreams),
		denials: rate.Sometimes{Interval: time.Second},
	}
	context.AfterFunc(ctx, reg.Events().Observe(h.feed.add, stateChanges...))
	h.history.start(ctx)
	return h
}

type endpoint struct {
	method string
	serve  func(*handler, http.ResponseWriter, *http.Request) error
}

var endpoints = map[string]endpoint{
	adminapi.PathStatus:   {http.MethodGet, answering((*handler).status)},
	adminapi.PathCommand:  {http.MethodGet, answering((*handler).detail)},
	adminapi.PathSettings: {http.MethodGet, answering((*handler).explain)},
	adminapi.PathCheck:    {http.MethodGet, answering((*handler).check)},
	adminapi.PathFeed:     {http.MethodGet, answering((*handler).latestChanges)},
	adminapi.PathEvents:   {http.MethodGet, (*handler).stream},
	adminapi.PathAccess:   {http.MethodGet, (*handler).access},
	adminapi.PathSet:      {http.MethodPost, changing((*handler).set)},
	adminapi.PathUnset:    {http.MethodPost, changing((*handler).unset)},
	adminapi.PathUndo:     {http.MethodPost, changing((*handler).undo)},
	adminapi.PathReset:    {http.MethodPost, changing((*handler).reset)},
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := h.route(w, r); err != nil {
		writeProblem(w, err)
	}
}

// route goes by the end of the path alone, so the prefix need not be known.
func (h *handler) route(w http.ResponseWriter, r *http.Request) error {
	path := "/" + r.URL.Path
	e, ok := endpoints[path[strings.LastIndex(path, "/api/")+1:]]
	if !ok {
		return servePage(w, r)
	}
	if err := allowOnly(e.method, w, r); err != nil {
		return err
	}
	select {
	case <-h.done:
		return refuse(http.StatusServiceUnavailable, "the admin handler has stopped: its context has ended")
	default:
		return e.serve(h, w, r)
	}
}
