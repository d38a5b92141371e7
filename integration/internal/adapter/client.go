// Package adapter holds what the HTTP and gRPC adapters have in common: the
// commands behind a client, and the gate in front of a server.
package adapter

import (
	"errors"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

// Repeat is how a call may be repeated. Code decides it; no setting can raise it.
type Repeat uint8

// The ways.
const (
	Never    Repeat = iota // unless an attempt provably never left
	InTurn                 // retried, but never hedged, and only at the endpoint that may have had it
	Together               // retried and hedged
)

// Commands has a command for each way to repeat. They have one name, and so
// share settings, state and statistics.
type Commands[In, Out any] [Together + 1]*command.Command[In, Out]

// NewCommands adds spec to reg, with retry on unless spec.Settings turns it off.
func NewCommands[In, Out any](reg *command.Registry, spec command.Spec[In, Out]) (*Commands[In, Out], error) {
	spec.Settings = layered(reg, spec.Name, func(s *config.Settings) { s.Retry.Enabled = true }, spec.Settings)
	var all Commands[In, Out]
	for way := range Together + 1 {
		spec.AtMostOnce, spec.KeepEndpoint, spec.Hedge = way == Never, way == InTurn, way == Together
		cmd, err := command.New(reg, spec)
		if err != nil {
			return nil, err
		}
		all[way], spec.Settings = cmd, nil
	}
	return &all, nil
}

// layered returns a user's settings over an adapter's defaults. With none from
// the user, a name that reg already has keeps its own, as for any command.
func layered(reg *command.Registry, name string, defaults, user func(*config.Settings)) func(*config.Settings) {
	switch {
	case user != nil:
		return func(s *config.Settings) { defaults(s); user(s) }
	case reg.Has(name):
		return nil
	}
	return defaults
}

// Validate finds now what would be wrong with commands that are made on first use.
func Validate(reg *command.Registry, name string, settings func(*config.Settings)) error {
	if reg == nil {
		return errors.New("the registry is nil: make one with command.NewRegistry")
	}
	return command.NewRegistry().Declare(name, settings)
}
