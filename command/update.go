package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/setting"
)

// Set overrides settings while calls run. name is a command, a group for all its
// members, or "*" for every command; the last two cover later ones too. Keys
// and values are read as people type them. All are applied, or none.
func (r *Registry) Set(name string, values map[string]string) error {
	v, err := config.ParseValues(values)
	if err != nil {
		return r.refuse(name, err)
	}
	if name == everyCommand {
		r.update(func() {
			r.override = setting.Merge(r.override, v)
			r.publishAll()
		})
		return nil
	}
	e, g, err := r.find(name)
	if err != nil {
		return r.refuse(name, err)
	}
	r.update(func() { r.overrideWith(e, g, v) })
	return nil
}

// overrideWith adds overrides to a group and, unless it is nil, its member e.
func (r *Registry) overrideWith(e *entry, g *group, v config.Values) {
	if e == nil {
		g.override = setting.Merge(g.override, v)
		r.publish(g, g.members...)
		return
	}
	own, shared := setting.Own(v), setting.Shared(v)
	e.override, g.override = setting.Merge(e.override, own), setting.Merge(g.override, shared)
	r.publish(g, e)
}

// Unset removes the overrides of the given keys, or with none all of name's
// overrides, including its group's. The levels below apply again.
func (r *Registry) Unset(name string, keys ...string) error {
	if _, err := setting.Without(config.Values{}, keys...); err != nil {
		return r.refuse(name, err)
	}
	remove := func(v *config.Values) {
		if *v, _ = setting.Without(*v, keys...); len(keys) == 0 {
			*v = config.Values{}
		}
	}
	if name == everyCommand {
		r.update(func() {
			remove(&r.override)
			r.publishAll()
		})
		return nil
	}
	e, g, err := r.find(name)
	if err != nil {
		return r.refuse(name, err)
	}
	r.update(func() {
		if remove(&g.override); e != nil {
			remove(&e.override)
		}
		r.publish(g, g.members...)
	})
	return nil
}

func (r *Registry) configure(e *entry, change func(*config.Settings)) error {
	if change == nil {
		return r.refuse(e.name, errors.New("the function is nil: pass one that changes the settings"))
	}
	for done := false; !done; {
		before := e.snapshot.Load()
		after := before.Settings
		change(&after)
		if err := after.Validate(); err != nil {
			return r.refuse(e.name, err)
		}
		r.update(func() {
			if done = e.snapshot.Load() == before; done {
				r.overrideWith(e, e.group, setting.Changed(&before.Settings, &after))
			}
		})
	}
	return nil
}

// Apply replaces all that a source said before. It is how config/fileconfig and
// config/etcdconfig feed the registry. It fails, changing nothing, only if some
// Spec.Settings gives a value that is not allowed over the new defaults; the
// source then reports that through [Registry.Reject].
func (r *Registry) Apply(source config.Source, doc config.Document) error {
	if source >= numSources {
		return fmt.Errorf("source %d is unknown: use config.FromFile or config.FromEtcd", source)
	}
	doc.Commands = maps.Clone(doc.Commands)
	// Spec.Settings functions run outside the lock, so go round until every one
	// has been run over the base that is about to apply.
	var base config.Settings
	codes := make(map[*entry]config.Values)
	for {
		var missing []*entry
		r.update(func() {
			next := r.registryLevels
			next.documents[source] = doc
			if b := next.base(); b != base {
				base = b
				clear(codes)
			}
			if base != r.base() {
				missing = r.lacking(codes)
			}
			if len(missing) == 0 {
				for e, code := range codes {
					e.code = code
				}
				r.registryLevels = next
				r.publishAll()
			}
		})
		if len(missing) == 0 {
			return nil
		}
		for _, e := range missing {
			code, err := assigned(base, e.settingsFunc)
			if err != nil {
				return fmt.Errorf("command %q: Spec.Settings over the new defaults: %w", e.name, err)
			}
			codes[e] = code
		}
	}
}

// lacking returns the entries that have a settings function and are not in codes.
func (r *Registry) lacking(codes map[*entry]config.Values) (missing []*entry) {
	for _, g := range r.groups {
		for _, e := range g.members {
			if _, ok := codes[e]; !ok && e.settingsFunc != nil {
				missing = append(missing, e)
			}
		}
	}
	return missing
}

// Reject raises SettingsRejected for a source that could not be read.
func (r *Registry) Reject(err error) { r.announceRejection("", err) }

// Explain returns each key's value for the named command, and the level that
// set it. For "*" it describes a command with no settings of its own.
func (r *Registry) Explain(name string) ([]config.Explanation, error) {
	e := r.lookup(name)
	if e == nil && name != everyCommand {
		return nil, r.unknown(name)
	}
	r.mu.Lock()
	stack := r.below()
	if stack[config.OverrideAll] = r.override; e != nil {
		stack = e.stack()
	}
	r.mu.Unlock()
	return stack.explain(), nil
}

// update runs change under the lock, then delivers the events that it queued.
func (r *Registry) update(change func()) {
	defer r.bus.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// refuse announces and returns the error of an update.
func (r *Registry) refuse(name string, err error) error {
	if !errors.Is(err, ErrUnknownName) {
		err = fmt.Errorf("command %.256q: %w", name, err)
	}
	if e := r.lookup(name); e != nil {
		e.count(events.SettingsRejected)
	} else if name != everyCommand {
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

// SettingsRejections returns how many updates and documents have been refused.
func (r *Registry) SettingsRejections() uint64 { return r.rejections.Load() }
