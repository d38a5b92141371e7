package levels

import (
	"errors"
	"fmt"
	"slices"

	"github.com/resilient/resilient/config"
)

// Undo puts back the overrides that a receipt lists, unless one has changed since.
func (t *Tree) Undo(receipt config.Receipt) error {
	ed, before, err := t.parseReceipt(receipt)
	if err == nil {
		t.update(func() { err = ed.undo(before, receipt.After) })
	}
	return err
}

// parseReceipt checks a receipt, which may have come over the network.
func (t *Tree) parseReceipt(receipt config.Receipt) (ed edit, before []override, _ error) {
	ed, err := t.parseChange(config.Change{Scope: receipt.Scope, Unset: receipt.Keys, Everywhere: receipt.Everywhere})
	if err != nil {
		return edit{}, nil, err
	}
	for _, a := range receipt.Before {
		s, scopeErr := t.scope(a.Scope)
		_, valueErr := config.Values{}.With(a.Key, a.Value)
		if err := errors.Join(scopeErr, valueErr); err != nil {
			return edit{}, nil, err
		}
		k := must(config.LookupKey(a.Key))
		if !slices.Contains(ed.keys, k) {
			return edit{}, nil, fmt.Errorf("the receipt restores %s, which is not among its keys: pass it as Change returned it", k.Name)
		}
		before = append(before, override{slot{s, k}, a.Value, a.Previous})
	}
	return ed, before, nil
}

// undo restores before, if the edit's overrides are still after. The tree's lock is held.
func (ed edit) undo(before []override, after []config.Assignment) error {
	now := ed.overrides()
	if err := sameOverrides(after, assignments(now)); err != nil {
		return err
	}
	ed.scope.tree.swap(now, before)
	ed.scope.tree.publishAll()
	return nil
}

// sameOverrides returns a conflict that names a difference, if there is one.
func sameOverrides(then, now []config.Assignment) error {
	missing := make(map[config.Assignment]bool)
	for _, a := range then {
		a.Previous = ""
		missing[a] = true
	}
	for _, a := range now {
		a.Previous = ""
		if !missing[a] {
			return fmt.Errorf("%w: %s has been set to %s for %q", ErrConflict, a.Key, a.Value, a.Scope.Name)
		}
		delete(missing, a)
	}
	for a := range missing {
		return fmt.Errorf("%w: %.128s has been unset for %.256q", ErrConflict, a.Key, a.Scope.Name)
	}
	return nil
}
