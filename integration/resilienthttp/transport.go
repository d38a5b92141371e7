package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/httpx/httpstatus"
)

// Options describe a [Transport]. Only Name is required. Its functions are
// called concurrently, and must neither change a request nor read its body.
type Options struct {
	// Name is the command's name in settings, statistics and events.
	Name string
	// Base sends each attempt. Defaults to http.DefaultTransport.
	Base http.RoundTripper
	// Settings changes the defaults, as Spec.Settings does. Retry starts on.
	Settings func(*config.Settings)
	// NameFunc names the command for a request; "" stands for Name, as does each
	// new name after the first 1,000. Return one of a few fixed names, never text
	// from the URL. A name that the registry already has keeps its settings and
	// group; a new one gets Settings and Group.
	NameFunc func(*http.Request) string
	// Group makes the commands share each host's circuit, bulkhead, rate limit
	// and retry budget. By default each name has its own.
	Group string
	// Judge replaces the package's [Judge], which it may call.
	Judge func(req *http.Request, resp *http.Response, err error) error
	// Fallback makes the response for a failed call, or declines by returning
	// cause. It needs to set only StatusCode.
	Fallback func(req *http.Request, cause error) (*http.Response, error)
}

// Transport is an http.RoundTripper that protects its caller from the hosts it
// calls. It is safe for concurrent use.
type Transport struct {
	options Options
	main    *commands
	named   adapter.Lazy[string, commands]
}

type commands = adapter.Commands[*exchange, *reply]

// NewTransport adds the command that o names to reg.
func NewTransport(reg *command.Registry, o Options) (*Transport, error) {
	if o.Base == nil {
		o.Base = http.DefaultTransport
	}
	if o.Judge == nil {
		o.Judge = Judge
	}
	t := &Transport{options: o}
	t.named.Make = func(name string) (*commands, error) {
		spec := t.spec(name)
		if name != o.Name && reg.Has(name) {
			spec.Settings, spec.Group = nil, ""
		}
		return adapter.NewCommands(reg, spec)
	}
	err := adapter.Validate(reg, o.Name, o.Settings)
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

func (t *Transport) spec(name string) command.Spec[*exchange, *reply] {
	spec := command.Spec[*exchange, *reply]{
		Name:      name,
		Group:     t.options.Group,
		Settings:  t.options.Settings,
		Partition: func(_ context.Context, x *exchange) string { return strings.ToLower(x.req.URL.Host) },
		Classify:  classify,
		Check:     t.check,
		Discard:   func(_ *exchange, r *reply) { r.discard() },
		Run: func(ctx context.Context, x *exchange) (*reply, error) {
			adapter.GrowStack()
			return t.send(ctx, x)
		},
	}
	if t.options.Fallback != nil {
		spec.Fallback = t.fallback
	}
	return spec
}

// RoundTrip implements http.RoundTripper. If the last attempt got a response and
// no fallback answers, it returns that response and no error, whatever its status.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := newExchange(req)
	defer x.end()
	cmds, err := t.commandsFor(req)
	if err != nil {
		return nil, err
	}
	result := cmds[repeatOf(req)].ExecuteResult(req.Context(), x)
	r := result.Value
	switch {
	case r == nil:
		return nil, plain(result.Err)
	case result.Cause != nil && result.Err != nil && result.Err != result.Cause: //nolint:errorlint // a fallback that declines leaves the cause itself
		r.discard()
		return nil, plain(result.Err)
	}
	if x.answered = result.Source == command.FromRun; r.resp.Request == nil || r.resp.Request == &r.sent {
		r.resp.Request = req
	}
	return r.resp, nil
}

func (t *Transport) commandsFor(req *http.Request) (*commands, error) {
	if req.URL == nil {
		return nil, errors.New("resilienthttp: Request.URL is nil: make the request with http.NewRequest")
	}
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
		return nil, fmt.Errorf("resilienthttp: Options.NameFunc: %w", err)
	}
	return cmds, nil
}

func (t *Transport) fallback(_ context.Context, x *exchange, cause error) (*reply, error) {
	made, err := t.options.Fallback(x.req, cause) //nolint:bodyclose // the caller closes it
	switch {
	case errors.Is(cause, err): // it declines
		return nil, err
	case err != nil:
		return nil, &scrubbed{err}
	case made == nil:
		return nil, errors.New("it returned neither a response nor an error")
	}
	resp := *made // which the user may hand to every caller
	if resp.Header = made.Header.Clone(); resp.Header == nil {
		resp.Header = http.Header{}
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	} else if resp.ContentLength == 0 && resp.Body != http.NoBody {
		resp.ContentLength = -1
	}
	if resp.Status == "" {
		resp.Status = httpstatus.Text(resp.StatusCode)
	}
	if resp.ProtoMajor == 0 {
		resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	}
	return &reply{resp: &resp}, nil
}

// CloseIdleConnections closes those of the base transport, if it has any.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.options.Base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}
