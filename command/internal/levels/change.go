package levels

import (
	"errors"
	"fmt"
	"slices"

	"github.com/resilient/resilient/config"
)

// ErrConflict matches the error of a change that another came before.
var ErrConflict = errors.New("the settings have changed meanwhile")

// Change makes the whole change or none of it.
func (t *Tree) Change(c config.Change) (receipt config.Receipt, _ error) {
	ed, err := t.parseChange(c)
	if err == nil {
		t.update(func() { receipt, err = ed.apply() })
	}
	return receipt, err
}

// edit is a change that has been checked.
type edit struct {
	scope      scope
	keys       []*config.Key // those that are set or unset
	set, seen  config.Values
	everywhere bool
}

func (t *Tree) parseChange(c config.Change) (edit, error) {
	set, setErr := config.ParseValues(c.Set)
	seen, seenErr := config.ParseValues(c.Seen)
	unset, unsetErr := lookUpKeys(c.Unset)
	if err := errors.Join(setErr, seenErr, unsetErr); err != nil {
		return edit{}, err
	}
	s, err := t.scope(c.Scope)
	if err != nil {
		return edit{}, err
	}
	ed := edit{scope: s, set: set, seen: seen, everywhere: c.Everywhere}
	for _, k := range config.Keys() {
		isSet, isUnset := k.In(set), slices.Contains(unset, k)
		if isSet && isUnset {
			return edit{}, fmt.Errorf("%s is both set and unset: keep one", k.Name)
		}
		if isSet || isUnset || c.UnsetAll {
			ed.keys = append(ed.keys, k)
		}
	}
	return ed, nil
}

func lookUpKeys(names []string) (keys []*config.Key, _ error) {
	for _, name := range names {
		k, err := config.LookupKey(name)
		if err != nil {
			return nil, err
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// overrides returns the overrides that the edit depends on or may remove.
func (ed edit) overrides() []override {
	return slices.DeleteFunc(ed.scope.overrides(ed.everywhere), func(o override) bool { return !slices.Contains(ed.keys, o.key) })
}

// removes reports whether the edit removes or replaces o, one of its overrides.
func (ed edit) removes(o override) bool {
	switch {
	case o.scope.level() < ed.scope.level():
		return false
	case o.scope == ed.scope || ed.scope.entry == nil:
		return true
	}
	// Another member set this shared key, and the new value takes its place. What
	// was set under the group's name is only covered, as the group's own would be.
	return o.key.In(ed.set) && !o.scope.isNamesake()
}

// apply makes the edit. The tree's lock is held.
func (ed edit) apply() (config.Receipt, error) {
	if err := errors.Join(ed.checkSeen(), ed.checkDrained()); err != nil {
		return config.Receipt{}, err
	}
	before := ed.overrides()
	var removed, added []override
	for _, o := range before {
		if ed.removes(o) {
			removed = append(removed, o)
		}
	}
	for name, value := range ed.set.All() {
		at := slot{ed.scope, must(config.LookupKey(name))}
		added = append(added, override{at, value, previousValue(removed, at, value)})
	}
	ed.scope.tree.swap(removed, added)
	ed.scope.publish()

	receipt := config.Receipt{Scope: ed.scope.name(), Everywhere: ed.everywhere, Before: assignments(before), After: assignments(ed.overrides())}
	for _, k := range ed.keys {
		receipt.Keys = append(receipt.Keys, k.Name)
	}
	return receipt, nil
}

func (ed edit) checkSeen() error {
	if ed.seen.Len() == 0 {
		return nil
	}
	stack := ed.scope.stack()
	now := stack.resolve()
	for name, seen := range ed.seen.All() {
		if value := must(config.LookupKey(name)).Format(&now); value != seen {
			return fmt.Errorf("%w: %s is now %s, not %s", ErrConflict, name, value, seen)
		}
	}
	return nil
}

// previousValue returns the value that an override at a slot had before it became
// value. For a shared key that may have been another override of the same group.
func previousValue(removed []override, at slot, value string) (previous string) {
	for _, o := range removed {
		switch {
		case o.slot != at && (o.key != at.key || !at.key.Shared || at.scope.group == nil):
		case o.value == value:
			previous = o.previous
		default:
			previous = o.value
		}
	}
	return previous
}

// swap removes some overrides and adds others, whose values are valid. The lock is held.
func (t *Tree) swap(removed, added []override) {
	for _, o := range removed {
		v := o.scope.values()
		*v = must(v.Without(o.key.Name))
		delete(t.replaced, o.slot)
	}
	for _, o := range added {
		v := o.scope.values()
		*v = v.Merge(must(config.Values{}.With(o.key.Name, o.value)))
		if o.previous != "" {
			t.replaced[o.slot] = o.previous
		}
	}
}

// Configure overrides the keys that change changes in the named command's settings.
func (t *Tree) Configure(name string, change func(*config.Settings)) (err error) {
	if change == nil {
		return errors.New("the function is nil: pass one that changes the settings")
	}
	// change runs outside the lock, so it runs again if another update came between.
	for e, done := t.lookup(name), false; !done; {
		t.mu.Lock()
		before := e.inForce
		t.mu.Unlock()
		after := *before
		change(&after)
		if err := after.Validate(); err != nil {
			return err
		}
		ed := edit{scope: e.scope(), set: config.Changed(before, &after)}
		ed.keys = slices.DeleteFunc(config.Keys(), func(k *config.Key) bool { return !k.In(ed.set) })
		t.update(func() {
			if done = e.inForce == before; done {
				_, err = ed.apply()
			}
		})
	}
	return err
}
