package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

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
	t := &Transport{options: o}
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
		spec.Endpoints = t.endpoints.ofCommand()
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
	x := newExchange(req)
	defer x.end()
	cmd, err := t.commandFor(x)
	if err != nil {
		return nil, err
	}
	result := cmd.ExecuteResult(req.Context(), x)
	r := result.Value
	switch {
	case r == nil:
		return nil, x.failure(result.Err)
	case r.doubtful, result.Cause != nil && result.Err != nil && result.Err != result.Cause: //nolint:errorlint // a fallback that declines leaves the cause itself
		t.discard(r)
		return nil, x.failure(result.Err)
	}
	x.answered = result.Source == command.FromRun
	return t.present(r, req), nil
}

// commandFor finds the route of x, and the command that takes it.
func (t *Transport) commandFor(x *exchange) (*command.Command[*exchange, *reply], error) {
	if x.req.URL == nil {
		return nil, errors.New("resilienthttp: Request.URL is nil: make the request with http.NewRequest")
	}
	cmds, err := t.commandsFor(x.req)
	if err == nil && t.endpoints != nil {
		x.route, err = t.endpoints.routeOf(x.req)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("resilienthttp: %w", err)
	case x.route.failsOver:
		return cmds.failOver[x.repeat], nil
	}
	return cmds.direct[x.repeat], nil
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
