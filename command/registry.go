package command

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/eventbus"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/setting"
	"github.com/resilient/resilient/ratelimit"
)

// maxNames catches names made from request data before they exhaust memory.
const maxNames = 10000

// Registry owns a program's commands: their settings, the state they share, and
// the event bus. A test that uses testing/synctest makes its own in the bubble.
type Registry struct {
	clock        *clock.Clock
	bus          eventbus.Bus
	interceptors listeners.List[Interceptor]
	entries      sync.Map // name to *entry; written under mu
	cacheNames   sync.Map // the names under which commands use a shared store
	guard        guard.Guard
	rejections   atomic.Uint64
	limitStore   ratelimit.Store
	allowsChaos  bool
	err          error // of the options

	mu     sync.Mutex // never held while a user's function runs
	names  int
	groups map[string]*group
	registryLevels
}

// Option changes a new registry.
type Option func(*Registry)

// WithDefaults changes the defaults of every command. If it assigns a value
// that is not allowed, that error comes back from each attempt to add a command.
func WithDefaults(change func(*config.Settings)) Option {
	return func(r *Registry) {
		values, err := r.assigned(r.base(), change)
		if err != nil {
			r.err = fmt.Errorf("WithDefaults: %w", err)
		}
		r.defaults = setting.Merge(r.defaults, values)
	}
}

// AllowChaos lets the chaos.* settings act. Without it they do nothing.
func AllowChaos() Option { return func(r *Registry) { r.allowsChaos = true } }

// NewRegistry returns an empty registry.
func NewRegistry(options ...Option) *Registry {
	r := &Registry{clock: clock.New(), groups: make(map[string]*group)}
	r.replaced = make(map[slot]string)
	for _, apply := range options {
		apply(r)
	}
	return r
}

// Events returns the bus that all the registry's commands report to.
func (r *Registry) Events() *events.Bus { return r.bus.Public() }

// AllowsChaos reports whether the registry was made with [AllowChaos].
func (r *Registry) AllowsChaos() bool { return r.allowsChaos }

// Declare makes a name, with settings, ahead of its first use by [Do].
func (r *Registry) Declare(name string, settings func(*config.Settings)) error {
	_, err := r.register(name, "", settings)
	return err
}

// Names returns the names of all commands, sorted.
func (r *Registry) Names() []string {
	var names []string
	for name := range r.entries.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

// Has reports whether there is a command of that name.
func (r *Registry) Has(name string) bool { return r.lookup(name) != nil }

// Stats returns the named command's statistics.
func (r *Registry) Stats(name string) (Stats, error) {
	e := r.lookup(name)
	if e == nil {
		return Stats{}, r.unknown(name)
	}
	return e.stats(), nil
}

// GroupOf returns the name of the named command's group.
func (r *Registry) GroupOf(name string) (string, error) {
	e := r.lookup(name)
	if e == nil {
		return "", r.unknown(name)
	}
	return e.group.name, nil
}

// Settings returns the named command's settings in force.
func (r *Registry) Settings(name string) (config.Settings, error) {
	e := r.lookup(name)
	if e == nil {
		return config.Settings{}, r.unknown(name)
	}
	return e.snapshot.Load().Settings, nil
}

// ResetCircuit closes the circuits of the named command or group, and empties
// their windows.
func (r *Registry) ResetCircuit(name string) error {
	s, err := r.scope(config.Scope{Name: name})
	switch {
	case err != nil:
		return err
	case s.group == nil:
		return r.unknown(name)
	}
	s.group.resetCircuits()
	return nil
}

func (r *Registry) lookup(name string) *entry {
	v, _ := r.entries.Load(name)
	e, _ := v.(*entry)
	return e
}

func (r *Registry) groupNames() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.groups))
}

// unknown returns the error for a name that nothing has. It must be called without the lock.
func (r *Registry) unknown(name string) error {
	if nearest := check.Nearest(name, append(r.Names(), r.groupNames()...)); nearest != "" {
		return fmt.Errorf("%w %.256q: did you mean %q?", ErrUnknownName, name, nearest)
	}
	return fmt.Errorf("%w %.256q: the registry has none yet", ErrUnknownName, name)
}

// register returns the entry for a name, making it if need be.
func (r *Registry) register(name, groupName string, settings func(*config.Settings)) (*entry, error) {
	if r == nil {
		return nil, errors.New("command: the registry is nil: make one with command.NewRegistry")
	}
	err := cmp.Or(r.err, check.Name("the name", name))
	if err == nil && groupName != "" {
		err = check.Name("Spec.Group", groupName)
	}
	var e *entry
	for e == nil && err == nil { // again if a source changed the base meanwhile
		r.mu.Lock()
		base := r.base()
		r.mu.Unlock()
		var code config.Values
		code, err = r.assigned(base, settings)
		if err == nil {
			r.update(func() {
				if r.base() == base {
					e, err = r.add(&entry{reg: r, name: name, settingsFunc: settings, code: code}, groupName, base)
				}
			})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("command %.64q: %w", name, err)
	}
	return e, nil
}

// add adds e, or returns the entry of the same name if e agrees with it. The lock is held.
func (r *Registry) add(e *entry, groupName string, base config.Settings) (*entry, error) {
	if first := r.lookup(e.name); first != nil {
		return first, first.agrees(e, groupName, base)
	}
	if r.names == maxNames {
		return nil, fmt.Errorf("a registry holds at most %d names: use Spec.Partition for hosts or tenants", maxNames)
	}
	groupName = cmp.Or(groupName, e.name)
	g := r.groups[groupName]
	if g == nil {
		g = &group{reg: r, name: groupName}
		g.gather()
	}
	for key, value := range setting.Conflicts(g.code, e.code).All() {
		return nil, fmt.Errorf("Spec.Settings: %s belongs to group %q, where another command set it to %s: use the same value, or set it in one only", key, g.name, value)
	}
	e.group, e.hedger = g, newHedger()
	g.members = append(g.members, e)
	g.absorb(e)
	r.publish(g, e)
	r.groups[groupName] = g
	r.entries.Store(e.name, e)
	r.names++
	return e, nil
}

// agrees checks that a later command of e's name asks for nothing else than e has.
func (e *entry) agrees(later *entry, groupName string, base config.Settings) error {
	if groupName != "" && groupName != e.group.name {
		return fmt.Errorf("Spec.Group is %q, but the name is already in group %q: use that, or another name", groupName, e.group.name)
	}
	if later.settingsFunc == nil {
		return nil
	}
	have, want := base, base
	e.code.ApplyTo(&have)
	later.code.ApplyTo(&want)
	if differing := maps.Collect(setting.Changed(&want, &have).All()); len(differing) > 0 {
		key := slices.Min(slices.Collect(maps.Keys(differing)))
		return fmt.Errorf("Spec.Settings disagrees with the first command of this name, which has %s = %s: leave Settings nil, or use another name", key, differing[key])
	}
	return nil
}
