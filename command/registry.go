package command

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/ratelimit"
)

// Registry owns a program's commands: their settings, the state they share, and
// the event bus. A test that uses testing/synctest makes its own in the bubble.
type Registry struct {
	clock        *clock.Clock
	bus          events.Bus
	interceptors listeners.List[Interceptor]
	levels       *levels.Tree
	cacheNames   sync.Map // the names under which commands use a shared store
	guard        guard.Guard
	rejections   atomic.Uint64
	limitStore   ratelimit.Store
	allowsChaos  bool
	err          error // of the options
}

// Option changes a new registry.
type Option func(*Registry)

// WithDefaults changes the defaults of every command. If it assigns a value
// that is not allowed, that error comes back from each attempt to add a command.
func WithDefaults(change func(*config.Settings)) Option {
	return func(r *Registry) {
		if err := r.levels.AddDefaults(change); err != nil {
			r.err = fmt.Errorf("WithDefaults: %w", err)
		}
	}
}

// AllowChaos lets the chaos.* settings act. Without it they do nothing.
func AllowChaos() Option { return func(r *Registry) { r.allowsChaos = true } }

// NewRegistry returns an empty registry.
func NewRegistry(options ...Option) *Registry {
	r := &Registry{clock: clock.New()}
	r.levels = levels.New(r.bus.Flush)
	for _, apply := range options {
		apply(r)
	}
	return r
}

// Events returns the bus that all the registry's commands report to.
func (r *Registry) Events() *events.Bus { return &r.bus }

// AllowsChaos reports whether the registry was made with [AllowChaos].
func (r *Registry) AllowsChaos() bool { return r.allowsChaos }

// Declare makes a name, with settings, ahead of its first use by [Do].
func (r *Registry) Declare(name string, settings func(*config.Settings)) error {
	_, err := r.register(levels.Declaration{Name: name, Settings: settings})
	return err
}

// Names returns the names of all commands, sorted.
func (r *Registry) Names() []string { return r.levels.Names() }

// Has reports whether there is a command of that name.
func (r *Registry) Has(name string) bool { return r.lookup(name) != nil }

// Stats returns the named command's statistics.
func (r *Registry) Stats(name string) (Stats, error) {
	e := r.lookup(name)
	if e == nil {
		return Stats{}, r.levels.Unknown(name)
	}
	return e.stats(), nil
}

// GroupOf returns the name of the named command's group.
func (r *Registry) GroupOf(name string) (string, error) {
	e := r.lookup(name)
	if e == nil {
		return "", r.levels.Unknown(name)
	}
	return e.group.name, nil
}

// ResetCircuit closes the circuits of the named command or group, and empties
// their windows.
func (r *Registry) ResetCircuit(name string) error {
	m, err := r.levels.MemberOf(name)
	if err == nil {
		m.(*entry).group.resetCircuits()
	}
	return err
}

func (r *Registry) lookup(name string) *entry {
	e, _ := r.levels.Member(name).(*entry)
	return e
}

// register returns the entry for a name, making it if need be.
func (r *Registry) register(d levels.Declaration) (*entry, error) {
	if r == nil {
		return nil, errors.New("command: the registry is nil: make one with command.NewRegistry")
	}
	err := cmp.Or(r.err, check.Name("the name", d.Name))
	if err == nil && d.Group != "" {
		err = check.Name("Spec.Group", d.Group)
	}
	var m levels.Member
	if err == nil {
		m, err = r.levels.Add(d, func(groupName string, sibling levels.Member) levels.Member {
			if sibling != nil {
				return newEntry(d.Name, sibling.(*entry).group)
			}
			return newEntry(d.Name, &group{reg: r, name: groupName})
		})
	}
	if err != nil {
		return nil, fmt.Errorf("command %.64q: %w", d.Name, err)
	}
	return m.(*entry), nil
}
