// Package levels works out the settings of a registry's commands from their
// levels: defaults, code, documents and overrides. It knows nothing of calls.
package levels

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/resilient/resilient"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/guard"
)

// Everybody is the name under which an override applies to all commands.
const Everybody = "*"

// maxNames catches names made from request data before they exhaust memory.
const maxNames = 10000

// ErrUnknownName matches the error for a name that no command has.
var ErrUnknownName = errors.New("unknown command")

// Member puts the settings of one name in force. Its methods are called under the
// tree's lock, and the settings that they get are valid and never change.
type Member interface {
	// ConfigureGroup takes what the member shares with the rest of its group. It is
	// called for one of them, and before the first Configure.
	ConfigureGroup(*config.Settings)
	// Configure takes the member's own settings. retriesStopped says that retry is
	// off because somebody said so, and not by default.
	Configure(s *config.Settings, retriesStopped bool)
	// Endpoints returns the names of the group's endpoints.
	Endpoints() []string
}

// Tree holds the names of a registry, in their groups. It is safe for concurrent use.
type Tree struct {
	updated func()
	entries sync.Map // name to *entry; written under mu
	guard   guard.Guard

	mu     sync.Mutex // never held while a user's function runs
	names  int
	groups map[string]*group
	common
}

// New returns an empty tree, which calls updated, without its lock, after each update.
func New(updated func()) *Tree {
	return &Tree{updated: updated, groups: make(map[string]*group), common: common{replaced: make(map[slot]string)}}
}

// AddDefaults changes the defaults of every command. It comes before any other use.
func (t *Tree) AddDefaults(change func(*config.Settings)) error {
	values, err := t.assigned(t.base(), change)
	t.defaults = t.defaults.Merge(values)
	return err
}

// Names returns the names of all members, sorted.
func (t *Tree) Names() []string {
	var names []string
	for name := range t.entries.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

// Member returns the member of that name, or nil. It takes no lock.
func (t *Tree) Member(name string) Member {
	if e := t.lookup(name); e != nil {
		return e.member
	}
	return nil
}

// MemberOf returns a member of the named group, or of the named command's.
func (t *Tree) MemberOf(name string) (Member, error) {
	s, err := t.scope(config.Scope{Name: name})
	switch {
	case err != nil:
		return nil, err
	case s.group == nil:
		return nil, t.Unknown(name)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.group.members[0].member, nil
}

func (t *Tree) lookup(name string) *entry {
	v, _ := t.entries.Load(name)
	e, _ := v.(*entry)
	return e
}

// Unknown returns the error for a name that nothing has.
func (t *Tree) Unknown(name string) error {
	t.mu.Lock()
	groups := slices.Collect(maps.Keys(t.groups))
	t.mu.Unlock()
	if nearest := check.Nearest(name, append(t.Names(), groups...)); nearest != "" {
		return fmt.Errorf("%w %.256q: did you mean %q?", ErrUnknownName, name, nearest)
	}
	return fmt.Errorf("%w %.256q: the registry has none yet", ErrUnknownName, name)
}

// Maker makes the member for a new name. sibling is one that its group already has, or nil.
type Maker func(group string, sibling Member) Member

// Declaration is what a command's code says of its name.
type Declaration struct {
	Name, Group string
	Settings    func(*config.Settings)
	// BuiltIn replaces built-in values for this name, below every other level.
	BuiltIn config.Values
}

// Add returns the member of a name, which it makes if need be.
func (t *Tree) Add(d Declaration, newMember Maker) (m Member, err error) {
	for m == nil && err == nil { // again if a source changed the base meanwhile
		t.mu.Lock()
		base := t.base()
		t.mu.Unlock()
		e := &entry{tree: t, name: d.Name, settingsFunc: d.Settings, builtIn: d.BuiltIn}
		if e.code, err = t.assigned(base, d.Settings); err != nil {
			break
		}
		t.update(func() {
			switch first := t.lookup(d.Name); {
			case t.base() != base:
			case first != nil:
				m, err = first.member, first.agrees(e, d.Group, base)
				if err == nil && d.BuiltIn.Len() > 0 {
					first.builtIn = d.BuiltIn
					first.publish()
				}
			default:
				m, err = t.add(e, cmp.Or(d.Group, d.Name), newMember)
			}
		})
	}
	return m, err
}

// add adds an entry of a new name. The lock is held.
func (t *Tree) add(e *entry, groupName string, newMember Maker) (Member, error) {
	if t.names == maxNames {
		return nil, fmt.Errorf("a registry holds at most %d names: use Spec.Partition for hosts or tenants", maxNames)
	}
	var sibling Member
	g := t.groups[groupName]
	if g == nil {
		g = &group{tree: t, name: groupName}
		g.gather()
	} else {
		sibling = g.members[0].member
	}
	for key, value := range g.code.Conflicts(e.code).All() {
		return nil, fmt.Errorf("Spec.Settings: %s belongs to group %q, where another command set it to %s: use the same value, or set it in one only", key, g.name, value)
	}
	e.group, e.member = g, newMember(groupName, sibling)
	g.members = append(g.members, e)
	g.absorb(e)
	t.publish(g, e)
	t.groups[groupName] = g
	t.entries.Store(e.name, e)
	t.names++
	return e.member, nil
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
	if differing := maps.Collect(config.Changed(&want, &have).All()); len(differing) > 0 {
		key := slices.Min(slices.Collect(maps.Keys(differing)))
		return fmt.Errorf("Spec.Settings disagrees with the first command of this name, which has %s = %s: leave Settings nil, or use another name", key, differing[key])
	}
	return nil
}

// update runs change under the lock.
func (t *Tree) update(change func()) {
	defer t.updated()
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// assigned is config.Assigned with a panic in change as its error, since a
// source's goroutine may be the one to run it.
func (t *Tree) assigned(base config.Settings, change func(*config.Settings)) (v config.Values, err error) {
	t.guard.Run("a settings function", func() { v, err = config.Assigned(base, change) }, func(e *resilient.PanicError) {
		if e != nil {
			err = e
		}
	})
	return v, err
}

// must is for keys and values that are known to be valid.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
