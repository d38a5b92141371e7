package levels

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/resilient/resilient/config"
)

// scope is a holder of overrides: a command, a group if entry is nil, or every
// command if group is nil too. Its methods need the tree's lock.
type scope struct {
	tree  *Tree
	group *group
	entry *entry
}

func (e *entry) scope() scope { return scope{e.tree, e.group, e} }

// scope finds what name refers to. It must be called without the lock.
func (t *Tree) scope(name config.Scope) (scope, error) {
	if name == (config.Scope{Name: Everybody}) {
		return scope{tree: t}, nil
	}
	e := t.lookup(name.Name)
	if e != nil && !name.IsGroup {
		return e.scope(), nil
	}
	t.mu.Lock()
	g := t.groups[name.Name]
	t.mu.Unlock()
	switch {
	case g != nil:
		return scope{tree: t, group: g}, nil
	case e != nil:
		return scope{}, fmt.Errorf("%w: %q is no group, but a command of group %q", ErrUnknownName, e.name, e.group.name)
	}
	return scope{}, t.Unknown(name.Name)
}

func (s scope) name() config.Scope {
	switch {
	case s.entry != nil:
		return config.Scope{Name: s.entry.name}
	case s.group != nil:
		return config.Scope{Name: s.group.name, IsGroup: true}
	}
	return config.Scope{Name: Everybody}
}

// level returns the level of the scope's overrides.
func (s scope) level() config.Level {
	switch {
	case s.entry != nil:
		return config.Override
	case s.group != nil:
		return config.GroupOverride
	}
	return config.OverrideAll
}

// values returns the place where the scope's overrides are kept.
func (s scope) values() *config.Values {
	switch {
	case s.entry != nil:
		return &s.entry.override
	case s.group != nil:
		return &s.group.override
	}
	return &s.tree.override
}

// stack returns the levels that decide the scope's values.
func (s scope) stack() levelStack {
	switch {
	case s.entry != nil:
		return s.entry.stack()
	case s.group != nil:
		return s.group.stack()
	}
	return s.tree.stack()
}

// family yields "*", and then s's group with its members. For "*" it yields
// every group and command.
func (s scope) family() iter.Seq[scope] {
	return func(yield func(scope) bool) {
		groups := s.tree.groups
		if s.group != nil {
			groups = map[string]*group{s.group.name: s.group}
		}
		if !yield(scope{tree: s.tree}) {
			return
		}
		for _, g := range groups {
			if !yield(scope{tree: s.tree, group: g}) {
				return
			}
			for _, e := range g.members {
				if !yield(e.scope()) {
					return
				}
			}
		}
	}
}

// override is one key's value in one scope.
type override struct {
	slot
	value, previous string
}

// slot is the place of an override.
type slot struct {
	scope scope
	key   *config.Key
}

// overrides returns the overrides that decide the scope's values, and if within
// is true also those of the groups and commands within it. The widest come first.
func (s scope) overrides(within bool) (list []override) {
	for other := range s.family() {
		all := other == s || other.level() < s.level() || within && other.level() > s.level()
		for name, value := range other.values().All() {
			at := slot{other, must(config.LookupKey(name))}
			if all || at.key.Shared && s.group != nil {
				list = append(list, override{at, value, s.tree.replaced[at]})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b override) int {
		return cmp.Or(cmp.Compare(a.scope.level(), b.scope.level()), cmp.Compare(a.scope.name().Name, b.scope.name().Name))
	})
	return list
}

// publish puts changed overrides in force for the commands that the scope reaches.
func (s scope) publish() {
	switch {
	case s.group == nil:
		s.tree.publishAll()
	case s.entry == nil:
		s.group.gatherOverrides()
		s.tree.publish(s.group, s.group.members...)
	default:
		s.group.gatherOverrides()
		s.tree.publish(s.group, s.entry)
	}
}

// isNamesake reports whether the scope is a command that has its group's name.
func (s scope) isNamesake() bool { return s.entry != nil && s.entry.name == s.group.name }

func assignments(list []override) (all []config.Assignment) {
	for _, o := range list {
		all = append(all, config.Assignment{Scope: o.scope.name(), Key: o.key.Name, Value: o.value, Previous: o.previous})
	}
	return all
}
