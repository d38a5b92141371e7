package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// This file is the registry's front for package levels.

// ErrConflict matches the error of a [Registry.Change] or [Registry.Undo] that
// was refused because another change came first.
var ErrConflict = levels.ErrConflict

// Settings returns the named command's settings in force.
func (r *Registry) Settings(name string) (config.Settings, error) {
	e := r.lookup(name)
	if e == nil {
		return config.Settings{}, r.levels.Unknown(name)
	}
	return e.snapshot.Load().Settings, nil
}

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
func (r *Registry) Change(c config.Change) (config.Receipt, error) {
	receipt, err := r.levels.Change(c)
	return receipt, r.refuse(c.Scope.Name, err)
}

// Undo puts the overrides back exactly as they were before a [Registry.Change],
// each at its own level. If a later change has touched one that the receipt lists,
// or has added one beside them, Undo fails with [ErrConflict] and changes nothing.
func (r *Registry) Undo(receipt config.Receipt) error {
	return r.refuse(receipt.Scope.Name, r.levels.Undo(receipt))
}

// Overrides returns the overrides of every command and group, and of "*", the widest first.
func (r *Registry) Overrides() []config.Assignment { return r.levels.Overrides() }

// Explain returns each key's value for a command, a group or "*", and the level
// that set it. For a group and for "*" it describes a command that has no
// settings of its own.
func (r *Registry) Explain(name string) ([]config.Explanation, error) { return r.levels.Explain(name) }

// Inspect is [Registry.Explain] together with the overrides at every level, the
// group's members, and the commands whose values differ, all read at one moment.
func (r *Registry) Inspect(name config.Scope) (config.View, error) { return r.levels.Inspect(name) }

// Apply replaces all that a source said before. It is how a settings file, etcd
// and Redis feed the registry. It fails, changing nothing, only if some
// Spec.Settings gives a value that is not allowed over the new defaults; the
// source then reports that through [Registry.Reject].
func (r *Registry) Apply(source config.Source, doc config.Document) error {
	return r.levels.Apply(source, doc)
}

// Document returns a copy of what a source last applied.
func (r *Registry) Document(source config.Source) config.Document { return r.levels.Document(source) }

// Reject raises SettingsRejected for a source that could not be read.
func (r *Registry) Reject(err error) { r.announceRejection("", err) }

// SettingsRejections returns how many updates and documents have been refused.
func (r *Registry) SettingsRejections() uint64 { return r.rejections.Load() }

// refuse announces and returns the error of an update, unless that is nil.
func (r *Registry) refuse(name string, err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, ErrUnknownName) {
		err = fmt.Errorf("command %.256q: %w", name, err)
	}
	if e := r.lookup(name); e != nil {
		e.count(events.SettingsRejected)
	} else if name != levels.Everybody {
		name = ""
	}
	r.announceRejection(name, err)
	return err
}

func (r *Registry) announceRejection(name string, err error) {
	r.rejections.Add(1)
	if r.bus.Wants(events.SettingsRejected) {
		r.bus.Publish(context.Background(), events.Event{Kind: events.SettingsRejected, Command: name, Time: time.Now(), Err: err})
	}
}
