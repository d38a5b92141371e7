package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/setting"
)

// ErrConflict matches the error of a [Registry.Change] or [Registry.Undo] that
// was refused because another change came first.
var ErrConflict = errors.New("the settings have changed meanwhile")

// Set overrides settings while calls run. name is a command, a group for all its
// members, or "*" for every command; the last two cover later ones too. Keys
// and values are read as people type them. All are applied, or none.
func (r *Registry) Set(name string, values map[string]string) error {
	_, err := r.Change(config.Change{Scope: config.Scope{Name: name}, Set: values})
	return err
}

// Unset removes name's overrides of the given keys, or with no keys all of them,
// so that weaker levels apply again. For a command it leaves what was set on its
// group. For a group it also removes the shared keys that were set through members.
func (r *Registry) Unset(name string, keys ...string) error {
	_, err := r.Change(config.Change{Scope: config.Scope{Name: name}, Unset: keys, UnsetAll: len(keys) == 0})
	return err
}

// Change is the general form of [Registry.Set] and [Registry.Unset]. It makes the
// whole change or none of it, and returns a receipt for [Registry.Undo].
func (r *Registry) Change(c config.Change) (receipt config.Receipt, _ error) {
	ed, err := r.parseChange(c)
	if err == nil {
		r.update(func() { receipt, err = ed.apply() })
	}
	if err != nil {
		return config.Receipt{}, r.refuse(c.Scope.Name, err)
	}
	return receipt, nil
}

// edit is a change that has been checked.
type edit struct {
	scope      scope
	keys       []*setting.Key // those that are set or unset
	set, seen  config.Values
	everywhere bool
}

func (r *Registry) parseChange(c config.Change) (edit, error) {
	set, setErr := setting.Parse(c.Set)
	seen, seenErr := setting.Parse(c.Seen)
	unset, unsetErr := lookUpKeys(c.Unset)
	if err := errors.Join(setErr, seenErr, unsetErr); err != nil {
		return edit{}, err
	}
	s, err := r.scope(c.Scope)
	if err != nil {
		return edit{}, err
	}
	ed := edit{scope: s, set: set, seen: seen, everywhere: c.Everywhere}
	for _, k := range setting.Keys() {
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

func lookUpKeys(names []string) (keys []*setting.Key, _ error) {
	for _, name := range names {
		k, err := setting.Lookup(name)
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

// apply makes the edit. The registry's lock is held.
func (ed edit) apply() (config.Receipt, error) {
	if err := ed.checkSeen(); err != nil {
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
		at := slot{ed.scope, Must(setting.Lookup(name))}
		added = append(added, override{at, value, previousValue(removed, at, value)})
	}
	ed.scope.reg.swap(removed, added)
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
		if value := Must(setting.Lookup(name)).Format(&now); value != seen {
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
func (r *Registry) swap(removed, added []override) {
	for _, o := range removed {
		v := o.scope.values()
		*v = Must(setting.Without(*v, o.key.Name))
		delete(r.replaced, o.slot)
	}
	for _, o := range added {
		v := o.scope.values()
		*v = setting.Merge(*v, Must(setting.With(config.Values{}, o.key.Name, o.value)))
		if o.previous != "" {
			r.replaced[o.slot] = o.previous
		}
	}
}

// configure overrides the keys that change changes in e's settings.
func (r *Registry) configure(e *entry, change func(*config.Settings)) error {
	if change == nil {
		return r.refuse(e.name, errors.New("the function is nil: pass one that changes the settings"))
	}
	// change runs outside the lock, so it runs again if another update came between.
	for done := false; !done; {
		before := e.snapshot.Load()
		after := before.Settings
		change(&after)
		if err := after.Validate(); err != nil {
			return r.refuse(e.name, err)
		}
		ed := edit{scope: e.scope(), set: setting.Changed(&before.Settings, &after)}
		ed.keys = slices.DeleteFunc(setting.Keys(), func(k *setting.Key) bool { return !k.In(ed.set) })
		r.update(func() {
			done = e.snapshot.Load() == before
			if done {
				Must(ed.apply()) // with nothing seen, it cannot conflict
			}
		})
	}
	return nil
}
