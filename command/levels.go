package command

import (
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/setting"
)

// This file works out the settings in force from the levels. Everything in it
// but assigned runs under the registry's lock.

// sourceLevels has, for each source, the levels of its two kinds of section.
var sourceLevels = [...]struct{ defaults, section config.Level }{
	config.FromFile:  {config.FileDefaults, config.File},
	config.FromEtcd:  {config.EtcdDefaults, config.Etcd},
	config.FromRedis: {config.RedisDefaults, config.Redis},
}

// levelStack holds the values that each level gives.
type levelStack [config.Override + 1]config.Values

// add puts v above what the level already has.
func (st *levelStack) add(level config.Level, v config.Values) {
	st[level] = setting.Merge(st[level], v)
}

// resolve returns the settings in force.
func (st *levelStack) resolve() config.Settings {
	s := config.Default()
	for _, v := range st {
		v.ApplyTo(&s)
	}
	return s
}

// registryLevels are the levels that all commands have in common.
type registryLevels struct {
	defaults  config.Values
	documents [len(sourceLevels)]config.Document
	override  config.Values
	replaced  map[slot]string // the previous value of each override that has one
}

// stack returns the levels that decide the keys of a command with no settings of its own.
func (l *registryLevels) stack() levelStack {
	stack := levelStack{config.RegistryDefaults: l.defaults, config.OverrideAll: l.override}
	for source, levels := range sourceLevels {
		stack[levels.defaults] = l.documents[source].Defaults
	}
	return stack
}

// base returns the settings that Spec.Settings is run over.
func (l *registryLevels) base() config.Settings {
	stack := l.stack()
	stack[config.OverrideAll] = config.Values{}
	return stack.resolve()
}

// groupLevels are the levels that the members of a group have in common.
type groupLevels struct {
	members     []*entry
	hasNamesake bool          // a member has the group's name
	override    config.Values // set for the group itself, with keys of any kind

	// These have only shared keys, gathered from the members.
	code, memberOverrides config.Values
	sections              [len(sourceLevels)]config.Values
}

// gather collects the group's shared keys anew. A source's section for the group
// wins over one for a member, and earlier members win over later ones.
func (g *group) gather() {
	g.code = config.Values{}
	for source, doc := range g.reg.documents {
		g.sections[source] = setting.Shared(doc.Commands[g.name])
	}
	for _, e := range g.members {
		g.absorb(e)
	}
	g.gatherOverrides()
}

// absorb adds the shared keys in a member's code and sections.
func (g *group) absorb(e *entry) {
	g.code = setting.Merge(setting.Shared(e.code), g.code)
	g.hasNamesake = g.hasNamesake || e.name == g.name
	for source, doc := range g.reg.documents {
		g.sections[source] = setting.Merge(setting.Shared(doc.Commands[e.name]), g.sections[source])
	}
}

// gatherOverrides collects the shared keys that were set through members. Two
// members have the same key only if one has the group's name, and the other
// then set it later; see edit.removes.
func (g *group) gatherOverrides() {
	var namesake, others config.Values
	for _, e := range g.members {
		if e.name == g.name {
			namesake = setting.Shared(e.override)
		} else {
			others = setting.Merge(others, setting.Shared(e.override))
		}
	}
	g.memberOverrides = setting.Merge(namesake, others)
}

// stack returns the levels that decide the keys of a member with no settings of its own.
func (g *group) stack() levelStack {
	stack := g.reg.stack()
	stack[config.Code], stack[config.GroupOverride], stack[config.Override] = g.code, g.override, g.memberOverrides
	for source, levels := range sourceLevels {
		stack[levels.section] = g.sections[source]
		if !g.hasNamesake { // otherwise the section's other keys are that member's alone
			stack.add(levels.section, setting.Own(g.reg.documents[source].Commands[g.name]))
		}
	}
	return stack
}

// stack returns the levels that decide all of the command's keys.
func (e *entry) stack() levelStack {
	stack := e.group.stack()
	stack.add(config.Code, setting.Own(e.code))
	stack.add(config.Override, setting.Own(e.override))
	for source, levels := range sourceLevels {
		stack.add(levels.section, setting.Own(e.reg.documents[source].Commands[e.name]))
	}
	return stack
}

// publish puts the levels in force for g and some of its members, or for all of
// them if what they share has changed.
func (r *Registry) publish(g *group, members ...*entry) {
	stack := g.stack()
	changed := g.configure(new(stack.resolve()))
	// A new member with the group's name takes the group's section from the others.
	if changed || len(members) == 1 && members[0].name == g.name {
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
	if old == nil {
		return
	}
	wanted := e.count(events.SettingsChanged)
	if !wanted {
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
func (r *Registry) assigned(base config.Settings, change func(*config.Settings)) (v config.Values, err error) {
	r.guard.Run("a settings function", func() { v, err = setting.Assigned(base, change) }, func(e *guard.PanicError) {
		if e != nil {
			err = e
		}
	})
	return v, err
}
