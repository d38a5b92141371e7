package command

import (
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/setting"
)

// This file resolves levels into snapshots. All of it but assigned runs under
// the registry's lock.

const numSources = config.FromEtcd + 1

var sectionLevels = [numSources]config.Level{config.FromFile: config.File, config.FromEtcd: config.Etcd}

// registryLevels are the levels that all commands have in common.
type registryLevels struct {
	defaults  config.Values
	documents [numSources]config.Document
	override  config.Values
}

func (l *registryLevels) below() levelStack {
	return levelStack{
		config.RegistryDefaults: l.defaults,
		config.FileDefaults:     l.documents[config.FromFile].Defaults,
		config.EtcdDefaults:     l.documents[config.FromEtcd].Defaults,
	}
}

// base returns the settings that Spec.Settings is run over.
func (l *registryLevels) base() config.Settings {
	stack := l.below()
	return stack.resolve()
}

// groupLevels are a group's own values for the keys that belong to it. Its
// override may have others too, which then apply to every member.
type groupLevels struct {
	members        []*entry
	hasNamesake    bool // a member has the group's name
	code, override config.Values
	sections       [numSources]config.Values
}

// gather works out the group's code and source levels anew. A source's section
// for the group wins over one for a member, and earlier members over later.
func (g *group) gather() {
	g.code = config.Values{}
	for i, doc := range g.reg.documents {
		g.sections[i] = setting.Shared(doc.Commands[g.name])
	}
	for _, e := range g.members {
		g.absorb(e)
	}
}

func (g *group) absorb(e *entry) {
	code := setting.Shared(e.code)
	g.code, g.hasNamesake = setting.Merge(code, g.code), g.hasNamesake || e.name == g.name
	for i, doc := range g.reg.documents {
		section := setting.Shared(doc.Commands[e.name])
		g.sections[i] = setting.Merge(section, g.sections[i])
	}
}

// stack returns the levels that decide the group's keys.
func (g *group) stack() levelStack {
	stack := g.reg.below()
	stack[config.Code], stack[config.OverrideAll], stack[config.Override] = g.code, g.reg.override, g.override
	for i, level := range sectionLevels {
		stack[level] = g.sections[i]
	}
	return stack
}

// stack returns the levels that decide all of the command's keys.
func (e *entry) stack() levelStack {
	g := e.group
	stack := g.stack()
	add := func(level config.Level, v config.Values) {
		own := setting.Own(v)
		stack[level] = setting.Merge(stack[level], own)
	}
	add(config.Code, e.code)
	add(config.Override, e.override)
	for i, level := range sectionLevels {
		sections := e.reg.documents[i].Commands
		if !g.hasNamesake { // the section can only mean the members
			add(level, sections[g.name])
		}
		add(level, sections[e.name])
	}
	return stack
}

// publish puts the levels in force for g and some of its members, or for all of
// them if what they share has changed.
func (r *Registry) publish(g *group, members ...*entry) {
	stack := g.stack()
	if g.configure(new(stack.resolve())) || len(members) == 1 && members[0].name == g.name {
		members = g.members
	}
	for _, e := range members {
		e.publish()
	}
}

func (r *Registry) publishAll() {
	for _, g := range r.groups {
		g.gather()
		r.publish(g, g.members...)
	}
}

func (e *entry) publish() {
	stack, old := e.stack(), e.snapshot.Load()
	s := stack.resolve()
	if old != nil && old.Settings == s {
		return
	}
	_ = e.hedger.Configure(s.Hedge) // every level is valid
	e.snapshot.Store(e.newSnapshot(s))
	if old == nil || !e.count(events.SettingsChanged) {
		return
	}
	var changes []events.Change
	for name, value := range setting.Changed(&old.Settings, &s).All() {
		changes = append(changes, events.Change{Key: name, From: Must(setting.Lookup(name)).Format(&old.Settings), To: value})
	}
	e.reg.bus.Queue(events.Event{Kind: events.SettingsChanged, Command: e.name, Time: time.Now(), Changes: changes})
}

// assigned is setting.Assigned with a panic in change as its error, since a
// source's goroutine may be the one to run it.
func assigned(base config.Settings, change func(*config.Settings)) (v config.Values, err error) {
	guard.Run("a settings function", func() { v, err = setting.Assigned(base, change) }, func(e *guard.PanicError) {
		if e != nil {
			err = e
		}
	})
	return v, err
}
