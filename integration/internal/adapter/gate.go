package adapter

import (
	"cmp"
	"context"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/attempt"
)

// streamSuffix makes the name of the command for a server's long-lived requests.
const streamSuffix = ".streams"

// Gate admits the requests of a server.
type Gate struct {
	name string
	main *command.Command[attempt.Inbound, struct{}] // of most requests, which it spares a lookup
	// The gate's own two commands are kept apart, so that there is always room for them.
	own, named Lazy[route, command.Command[attempt.Inbound, struct{}]]
}

type route struct {
	name   string
	stream bool
}

// NewGate returns a gate whose requests go to the named command unless they name
// another. classify says what a handler's error means.
func NewGate(reg *command.Registry, name string, settings func(*config.Settings), classify func(error) command.Class) (*Gate, error) {
	if err := Validate(reg, name, settings); err != nil {
		return nil, err
	}
	g := &Gate{name: name}
	g.own.Make = func(r route) (*command.Command[attempt.Inbound, struct{}], error) {
		own := settings
		if r.stream {
			r.name += streamSuffix
		}
		if r != (route{name: name}) && reg.Has(r.name) {
			own = nil
		} else if r.stream {
			// How long a stream lasts says nothing about the server's health.
			own = func(s *config.Settings) {
				if settings != nil {
					settings(s)
				}
				s.Timeout.Enabled, s.Bulkhead.Adaptive, s.Circuit.SlowCall = false, false, 0
				s.Bulkhead.Limit = cmp.Or(s.Bulkhead.Limit, bulkhead.Ceiling)
			}
		}
		return command.New(reg, command.Spec[attempt.Inbound, struct{}]{
			Name:       r.name,
			AtMostOnce: true,
			Classify:   classify,
			Settings:   layered(reg, r.name, serverDefaults, own),
			Run: func(ctx context.Context, handle attempt.Inbound) (struct{}, error) {
				return struct{}{}, handle(ctx)
			},
		})
	}
	g.named.Make = g.own.Make
	var err error
	g.main, err = g.own.Get(route{name: name})
	return g, err
}

// serverDefaults leaves only the bulkhead on. A time limit would cut long
// responses short, and a circuit would let one broken route close all the rest.
func serverDefaults(s *config.Settings) { s.Timeout.Enabled, s.Circuit.Enabled = false, false }

// Serve calls handle at most once, on this goroutine, and lets its panic pass.
// Streams have permits of their own, so that they cannot starve short requests.
func (g *Gate) Serve(ctx context.Context, name string, stream bool, handle func(context.Context) error) error {
	_, err := g.commandFor(name, stream).Execute(ctx, handle)
	return err
}

// commandFor never fails: a request must neither suffer for its name nor go unguarded.
func (g *Gate) commandFor(name string, stream bool) *command.Command[attempt.Inbound, struct{}] {
	if name != "" && name != g.name {
		if cmd, err := g.named.Get(route{name, stream}); err == nil {
			return cmd
		}
	}
	if stream {
		if cmd, err := g.own.Get(route{g.name, stream}); err == nil {
			return cmd
		}
	}
	return g.main
}
