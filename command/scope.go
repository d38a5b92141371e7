package command

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/setting"
)

// scope is a holder of overrides: a command, a group if entry is nil, or every
// command if group is nil too. Its methods need the registry's lock.
type scope struct {
	reg   *Registry
	group *group
	entry *entry
}

func (e *entry) scope() scope { return scope{e.reg, e.group, e} }

// scope finds what name refers to. It must be called without the lock.
func (r *Registry) scope(name config.Scope) (scope, error) {
	if name == (config.Scope{Name: everyCommand}) {
		return scope{reg: r}, nil
	}
	e := r.lookup(name.Name)
	if e != nil && !name.IsGroup {
		return e.scope(), nil
	}
	r.mu.Lock()
	g := r.groups[name.Name]
	r.mu.Unlock()
	switch {
	case g != nil:
		return scope{reg: r, group: g}, nil
	case e != nil:
		return scope{}, fmt.Errorf("%w: %q is no group, but a command of group %q", ErrUnknownName, e.name, e.group.name)
	}
	return scope{}, r.unknown(name.Name)
}

func (s scope) name() config.Scope {
	switch {
	case s.entry != nil:
		return config.Scope{Name: s.entry.name}
	case s.group != nil:
		return config.Scope{Name: s.group.name, IsGroup: true}
	}
	return config.Scope{Name: everyCommand}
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
	return &s.reg.override
}

// stack returns the levels that decide the scope's values.
func (s scope) stack() levelStack {
	switch {
	case s.entry != nil:
		return s.entry.stack()
	case s.group != nil:
		return s.group.stack()
	}
	return s.reg.stack()
}

// family yields "*", and then s's group with its members. For "*" it yields
// every group and command.
func (s scope) family() iter.Seq[scope] {
	return func(yield func(scope) bool) {
		groups := s.reg.groups
		if s.group != nil {
			groups = map[string]*group{s.group.name: s.group}
		}
		if !yield(scope{reg: s.reg}) {
			return
		}
		for _, g := range groups {
			if !yield(scope{reg: s.reg, group: g}) {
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
	key   *setting.Key
}

// overrides returns the overrides that decide the scope's values, and if within
// is true also those of the groups and commands within it. The widest come first.
func (s scope) overrides(within bool) (list []override) {
	for other := range s.family() {
		all := other == s || other.level() < s.level() || within && other.level() > s.level()
		for name, value := range other.values().All() {
			at := slot{other, Must(setting.Lookup(name))}
			if all || at.key.Shared && s.group != nil {
				list = append(list, override{at, value, s.reg.replaced[at]})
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
		s.reg.publishAll()
	case s.entry == nil:
		s.group.gatherOverrides()
		s.reg.publish(s.group, s.group.members...)
	default:
		s.group.gatherOverrides()
		s.reg.publish(s.group, s.entry)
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
