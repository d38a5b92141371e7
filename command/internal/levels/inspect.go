package levels

import (
	"maps"
	"slices"

	"github.com/resilient/resilient/config"
)

// Overrides returns every override, the widest first.
func (t *Tree) Overrides() []config.Assignment {
	t.mu.Lock()
	defer t.mu.Unlock()
	return assignments(scope{tree: t}.overrides(true))
}

// Explain returns each key's value for a command, a group or "*", and the level that set it.
func (t *Tree) Explain(name string) ([]config.Explanation, error) {
	s, err := t.scope(config.Scope{Name: name})
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	stack, overrides := s.stack(), s.overrides(false)
	t.mu.Unlock()
	return explain(&stack, overrides), nil
}

// Inspect returns all that decides a scope's settings, read at one moment.
func (t *Tree) Inspect(name config.Scope) (config.View, error) {
	s, err := t.scope(name)
	if err != nil {
		return config.View{}, err
	}
	inForce := make(map[string]*config.Settings)
	t.mu.Lock()
	stack, deciding, all := s.stack(), s.overrides(false), s.overrides(true)
	for other := range s.family() {
		if e := other.entry; e != nil {
			inForce[e.name] = e.inForce
		}
	}
	t.mu.Unlock()

	view := config.View{Scope: s.name(), Settings: explain(&stack, deciding), Overrides: assignments(all)}
	view.Uncovered = uncovered(stack, s.level())
	commands := slices.Sorted(maps.Keys(inForce))
	if s.group != nil {
		view.Group, view.Members = s.group.name, commands
	}
	if s.entry == nil {
		view.Differing = differing(new(stack.resolve()), commands, inForce)
	}
	return view, nil
}

// uncovered returns each key's value without the given level and those above it.
func uncovered(stack levelStack, level config.Level) map[string]string {
	clear(stack[level:])
	s, byKey := stack.resolve(), make(map[string]string)
	for _, k := range config.Keys() {
		byKey[k.Name] = k.Format(&s)
	}
	return byKey
}

// differing returns, by key, the commands whose value is not the one in usual.
func differing(usual *config.Settings, commands []string, inForce map[string]*config.Settings) map[string][]string {
	keys, byKey := config.Keys(), make(map[string][]string)
	for _, name := range commands {
		s := inForce[name]
		for _, k := range keys {
			if !k.Equal(usual, s) {
				byKey[k.Name] = append(byKey[k.Name], name)
			}
		}
	}
	return byKey
}

// explain returns each key's value and the strongest level that gives it.
// overrides are those in the stack, and tell for which scope each was set.
func explain(stack *levelStack, overrides []override) (all []config.Explanation) {
	s := stack.resolve()
	for _, k := range config.Keys() {
		e := config.Explanation{Key: k.Name, Value: k.Format(&s)}
		for level, v := range stack {
			if k.In(v) {
				e.Level = config.Level(level)
			}
		}
		for _, o := range overrides {
			covered := o.scope.isNamesake() && e.Scope != config.Scope{}
			if o.key == k && o.scope.level() == e.Level && !covered {
				e.Scope = o.scope.name()
			}
		}
		all = append(all, e)
	}
	return all
}
