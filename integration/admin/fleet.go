package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"net/url"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

// Fleet says where the processes of a fleet are, and how to change them.
type Fleet struct {
	// Addresses has the URLs at which they serve the handler of [New]. A host name
	// stands for each address of its DNS record, which is looked up every 5 seconds.
	Addresses []string
	// Token is the processes' [Options.Token]. It is sent with each request to them.
	Token string
	// Editor, if there is one, stores changes in the document that the processes
	// watch, so that they also reach those that start later. Store must then say
	// where that is: "etcd" or "redis".
	Editor config.Editor
	Store  string
	// Resolver looks up the records. Defaults to net.DefaultResolver.
	Resolver *net.Resolver
	// Transport is cloned for each process, such as for its TLS settings.
	Transport *http.Transport
}

type fleetHandler struct {
	*server
	fleet *fleet.Fleet
}

// NewFleet returns the same dashboard and API as [New], over many processes.
// options says who may make changes through it. It looks the addresses up before
// it returns, and watches the processes until ctx ends.
func NewFleet(ctx context.Context, f Fleet, options Options) (http.Handler, error) {
	if options.Jobs != nil {
		return nil, errors.New("admin: a fleet shows the jobs of its processes: give Options.Jobs to their handlers instead")
	}
	client, err := fleet.New(ctx, fleet.Config{
		Addresses: f.Addresses, Token: f.Token, Editor: f.Editor, Store: f.Store,
		Resolver: f.Resolver, Transport: f.Transport, Watch: true,
	})
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	h := &fleetHandler{newServer(ctx, options), client}
	h.store = f.Store
	routes := map[string]endpoint{
		adminapi.PathStatus:   answering(h.status),
		adminapi.PathCommand:  answering(h.detail),
		adminapi.PathSettings: answering(h.settings),
		adminapi.PathFeed:     answering(h.feed),
		adminapi.PathEvents:   {http.MethodGet, h.stream},
		adminapi.PathSet:      changing(h.server, passOn(summarizeSet, client.Set)),
		adminapi.PathUnset:    changing(h.server, passOn(summarizeUnset, client.Unset)),
		adminapi.PathUndo:     changing(h.server, passOn(summarizeUndo, client.Undo)),
		adminapi.PathReset:    changing(h.server, passOn(summarizeReset, client.Reset)),

		adminapi.PathJobs:      answering(h.jobs),
		adminapi.PathJobList:   answering(h.jobList),
		adminapi.PathJob:       answering(h.job),
		adminapi.PathJobRetry:  changing(h.server, h.changeJob("retry", adminapi.PathJobRetry)),
		adminapi.PathJobCancel: changing(h.server, h.changeJob("cancel", adminapi.PathJobCancel)),
		adminapi.PathJobPause:  changing(h.server, h.changeKind("pause", adminapi.PathJobPause)),
		adminapi.PathJobResume: changing(h.server, h.changeKind("resume", adminapi.PathJobResume)),
	}
	maps.Copy(h.endpoints, routes)
	return h.server, nil
}

// relayed gives an error of the processes the status with which to pass it on. That
// they refuse the fleet's token must not look as if the user's own were wrong.
func relayed[T any](answer T, err error) (T, error) {
	switch r, refused := errors.AsType[*adminapi.Refusal](err); {
	case err == nil:
	case !refused:
		err = adminapi.Refuse(http.StatusBadGateway, "%v", err)
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		err = adminapi.Refuse(http.StatusFailedDependency, "the processes refuse the dashboard: %v", err)
	}
	return answer, err
}

func (h *fleetHandler) status(ctx context.Context, query url.Values) (adminapi.Status, error) {
	q, err := parseStatusQuery(query)
	if err != nil {
		return adminapi.Status{}, err
	}
	status, _ := h.fleet.Status(ctx) // it says of each process why that did not answer
	var ranked []string
	matched := make(map[string]*adminapi.Command)
	for i := range status.Commands {
		if c := &status.Commands[i]; q.filter.Matches(c.Name, c.Group) {
			ranked, matched[c.Name] = append(ranked, c.Name), c
		}
	}
	status.Matched, status.Commands = len(ranked), []adminapi.Command{}
	for _, name := range q.choose(ranked) {
		c := *matched[name]
		if !q.history {
			c.History = nil
		}
		status.Commands = append(status.Commands, c)
	}
	if !q.history {
		status.Summary.History = nil
	}
	if q.names {
		status.Names = ranked
	}
	if !q.catalog {
		status.Catalog = nil
	}
	return status, nil
}

func (h *fleetHandler) detail(ctx context.Context, query url.Values) (adminapi.Detail, error) {
	if err := requireName(query.Get("name")); err != nil {
		return adminapi.Detail{}, err
	}
	return relayed(h.fleet.Detail(ctx, query.Get("name")))
}

func (h *fleetHandler) settings(ctx context.Context, query url.Values) (adminapi.Settings, error) {
	scope, err := parseScope(query)
	if err != nil {
		return adminapi.Settings{}, err
	}
	return relayed(h.fleet.Settings(ctx, scope))
}

func (h *fleetHandler) feed(ctx context.Context, query url.Values) (adminapi.Feed, error) {
	limit, err := countParam(query, "limit", math.MaxInt32)
	if err != nil {
		return adminapi.Feed{}, err
	}
	return relayed(h.fleet.Feed(ctx, query.Get("name"), limit))
}

func (h *fleetHandler) stream(w http.ResponseWriter, r *http.Request) error {
	query, err := parseQuery(r)
	if err != nil {
		return err
	}
	return h.streaming(w, r, func() error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go func() {
			select {
			case <-h.done:
				cancel()
			case <-ctx.Done():
			}
		}()
		began := false
		err := h.fleet.Follow(ctx, url.Values{"name": query["name"], "kind": query["kind"]}, func(e adminapi.Event) error {
			began = true
			if err := writeLine(w, e); err != nil {
				return err
			}
			return http.NewResponseController(w).Flush()
		})
		if began {
			return nil
		}
		_, err = relayed(began, err)
		return err
	})
}

// passOn makes a change of settings in the fleet. It is not given up if the client
// leaves, which would leave it made in some processes only.
func passOn[R any](summarize func(R) summary, apply func(context.Context, R) (adminapi.Settings, error)) func(R) change[adminapi.Settings] {
	return func(r R) change[adminapi.Settings] {
		return change[adminapi.Settings]{summarize(r), func(ctx context.Context) (adminapi.Settings, string, error) {
			after, err := relayed(apply(context.WithoutCancel(ctx), r))
			return after, describeReach(after.Reach), err
		}}
	}
}

// describeReach words a fleet's change for the log.
func describeReach(r *adminapi.Reach) string {
	if r == nil {
		return ""
	}
	text := fmt.Sprintf("reached %d processes", len(r.Reached))
	if r.Store != "" {
		text = "stored in " + r.Store + ", " + text
	}
	for _, miss := range r.Missed {
		text += ", missed " + miss.Process
	}
	return text
}
