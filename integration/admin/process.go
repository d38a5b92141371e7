package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// process is the [adminapi.API] of one registry: a fleet of one.
type process struct {
	adminapi.QueueJobs
	reg      *command.Registry
	instance string
	history  *history
	feed     feed
	journal  chan *journal // holds it while nobody uses it
}

// New returns the dashboard and API for reg. From now until ctx ends it keeps
// the last ten minutes of every command, on one goroutine, so make it when the
// program starts. Once ctx has ended, streams close and the API answers 503.
func New(ctx context.Context, reg *command.Registry, options Options) http.Handler {
	p := &process{
		QueueJobs: adminapi.QueueJobs{Queue: options.Jobs, ShowPayloads: true, Timeout: storeTimeout},
		reg:       reg, instance: rand.Text(), history: newHistory(reg), journal: make(chan *journal, 1),
	}
	p.journal <- &journal{reg: reg, since: p.history.began}
	context.AfterFunc(ctx, reg.Events().Observe(p.feed.add, stateChanges...))
	p.history.start(ctx)
	return newServer(ctx, p, p.instance, options)
}

// refusal gives an error of the registry its status.
func refusal(err error) error {
	switch {
	case err == nil, adminapi.StatusOf(err) != 0:
		return err
	case errors.Is(err, command.ErrUnknownName):
		return adminapi.Refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, command.ErrConflict):
		return adminapi.Refuse(http.StatusConflict, "%v", err)
	}
	return adminapi.Refuse(http.StatusUnprocessableEntity, "%v", err)
}
