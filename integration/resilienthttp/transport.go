package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/guard"
)

// Transport is an http.RoundTripper that protects its caller from the hosts it
// calls. It is safe for concurrent use. Make one and keep it: it holds a pool of
// connections.
type Transport struct {
	options   Options
	endpoints *endpoints // nil if there are none
	main      *commands
	named     adapter.Lazy[string, commands]
	pool      defaultPool
	silence   adapter.Silence[string]
	guard     guard.Guard
	kept      atomic.Int64 // the bytes held for bodies that have no GetBody
	seed      maphash.Seed
	spared    *sparedRoutes
}

// commands are those of one name.
type commands struct {
	direct   *adapter.Commands[*exchange, *reply] // for a request that goes where its URL says
	failOver *adapter.Commands[*exchange, *reply] // for one that any endpoint can serve
}

// NewTransport adds the command that o names to reg.
func NewTransport(reg *command.Registry, o Options) (*Transport, error) {
	if o.Judge == nil {
		o.Judge = Judge
	}
	t := &Transport{options: o, seed: maphash.MakeSeed(), spared: &sparedRoutes{epoch: time.Now()}}
	t.named.Make = func(name string) (*commands, error) { return t.newCommands(reg, name) }
	err := adapter.Validate(reg, o.Name, o.Settings)
	if err == nil {
		t.endpoints, err = newEndpoints(o.Endpoints, o.Shared)
	}
	if err == nil {
		t.main, err = t.named.Make(o.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("resilienthttp: %w", err)
	}
	return t, nil
}

// NewClient returns a client whose transport is NewTransport(reg, o).
func NewClient(reg *command.Registry, o Options) (*http.Client, error) {
	t, err := NewTransport(reg, o)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: t}, nil
}

func (t *Transport) newCommands(reg *command.Registry, name string) (c *commands, err error) {
	c, spec := new(commands), t.spec(name)
	if name != t.options.Name && reg.Has(name) {
		spec.Settings, spec.Group = nil, ""
	}
	if t.endpoints != nil {
		spec.Endpoints = t.commandEndpoints()
		c.failOver, err = adapter.NewCommands(reg, spec)
		if err != nil {
			return nil, err
		}
		spec.Endpoints, spec.Settings = nil, nil
	}
	c.direct, err = adapter.NewCommands(reg, spec)
	return c, err
}

func (t *Transport) spec(name string) command.Spec[*exchange, *reply] {
	o := &t.options
	spec := command.Spec[*exchange, *reply]{
		Name:      name,
		Group:     o.Group,
		Settings:  o.Settings,
		Partition: t.partition,
		Check:     t.check,
		Discard:   func(_ *exchange, r *reply) { t.discard(r) },
		Run:       t.send,
	}
	if o.Quota != nil {
		spec.Quota = func(_ context.Context, x *exchange) string { return o.Quota(x.req) }
	}
	if o.Cost != nil {
		spec.Cost = func(_ context.Context, x *exchange) int { return o.Cost(x.req) }
	}
	if o.Fallback != nil {
		spec.Fallback = t.fallback
	}
	return spec
}

func (t *Transport) partition(_ context.Context, x *exchange) (name string) {
	if t.options.Partition != nil {
		name = t.options.Partition(x.req)
	}
	if name == "" && !x.route.failsOver {
		name = strings.ToLower(x.req.URL.Host)
	}
	return name
}

// RoundTrip implements http.RoundTripper. If the last attempt got a response and
// no fallback answers, it returns that response and no error, whatever its
// status. The one exception is [ErrOutcomeUnknown].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	cmds, route, err := t.prepare(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("resilienthttp: %w", err)
	}
	x := t.newExchange(req, route)
	var answered *reply
	defer func() { x.end(answered) }()
	result := cmds[x.repeat].ExecuteResult(req.Context(), x)
	r := result.Value
	switch {
	case r == nil:
		return nil, callFailure(req, result.Err)
	case r.doubtful, result.Cause != nil && result.Err != nil && result.Err != result.Cause: //nolint:errorlint // a fallback that declines leaves the cause itself
		t.discard(r)
		return nil, callFailure(req, result.Err)
	}
	answered = r
	return t.present(r, req), nil
}

// prepare finds the route of req, and the commands that take it.
func (t *Transport) prepare(req *http.Request) (_ *adapter.Commands[*exchange, *reply], to route, _ error) {
	if req.URL == nil {
		return nil, to, errors.New("Request.URL is nil: make the request with http.NewRequest")
	}
	cmds, err := t.commandsFor(req)
	if err == nil && t.endpoints != nil {
		to, err = t.endpoints.routeOf(req)
	}
	switch {
	case err != nil:
		return nil, to, err
	case to.failsOver:
		return cmds.failOver, to, nil
	}
	return cmds.direct, to, nil
}

func (t *Transport) commandsFor(req *http.Request) (*commands, error) {
	if t.options.NameFunc == nil {
		return t.main, nil
	}
	name := t.options.NameFunc(req)
	if name == "" || name == t.options.Name {
		return t.main, nil
	}
	cmds, err := t.named.Get(name)
	if errors.Is(err, adapter.ErrTooMany) {
		return t.main, nil
	} else if err != nil {
		return nil, fmt.Errorf("Options.NameFunc: %w", err)
	}
	return cmds, nil
}
