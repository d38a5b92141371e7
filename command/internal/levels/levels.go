package levels

import (
	"slices"

	"github.com/resilient/resilient/config"
)

// This file works out the settings in force from the levels. Everything in it
// runs under the tree's lock.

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
	st[level] = st[level].Merge(v)
}

// resolve returns the settings in force.
func (st *levelStack) resolve() config.Settings {
	s := config.Default()
	for _, v := range st {
		v.ApplyTo(&s)
	}
	return s
}

// common are the levels that all commands have in common.
type common struct {
	defaults  config.Values
	documents [len(sourceLevels)]config.Document
	override  config.Values
	replaced  map[slot]string // the previous value of each override that has one
}

// stack returns the levels that decide the keys of a command with no settings of its own.
func (l *common) stack() levelStack {
	stack := levelStack{config.RegistryDefaults: l.defaults, config.OverrideAll: l.override}
	for source, levels := range sourceLevels {
		stack[levels.defaults] = l.documents[source].Defaults
	}
	return stack
}

// base returns the settings that Spec.Settings is run over.
func (l *common) base() config.Settings {
	stack := l.stack()
	stack[config.OverrideAll] = config.Values{}
	return stack.resolve()
}

// entry has the levels of one name.
type entry struct {
	tree                    *Tree
	name                    string
	group                   *group
	member                  Member
	settingsFunc            func(*config.Settings)
	builtIn, code, override config.Values
	inForce                 *config.Settings
	retriesStopped          bool
}

// group has the levels that its members have in common.
type group struct {
	tree        *Tree
	name        string
	inForce     *config.Settings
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
	for source, doc := range g.tree.documents {
		g.sections[source] = doc.Commands[g.name].Shared()
	}
	for _, e := range g.members {
		g.absorb(e)
	}
	g.gatherOverrides()
}

// absorb adds the shared keys in a member's code and sections.
func (g *group) absorb(e *entry) {
	g.code = e.code.Shared().Merge(g.code)
	g.hasNamesake = g.hasNamesake || e.name == g.name
	for source, doc := range g.tree.documents {
		g.sections[source] = doc.Commands[e.name].Shared().Merge(g.sections[source])
	}
}

// gatherOverrides collects the shared keys that were set through members. Two
// members have the same key only if one has the group's name, and the other
// then set it later; see edit.removes.
func (g *group) gatherOverrides() {
	var namesake, others config.Values
	for _, e := range g.members {
		if e.name == g.name {
			namesake = e.override.Shared()
		} else {
			others = others.Merge(e.override.Shared())
		}
	}
	g.memberOverrides = namesake.Merge(others)
}

// stack returns the levels that decide the keys of a member with no settings of its own.
func (g *group) stack() levelStack {
	stack := g.tree.stack()
	stack[config.Code], stack[config.GroupOverride], stack[config.Override] = g.code, g.override, g.memberOverrides
	for source, levels := range sourceLevels {
		stack[levels.section] = g.sections[source]
		if !g.hasNamesake { // otherwise the section's other keys are that member's alone
			stack.add(levels.section, g.tree.documents[source].Commands[g.name].Own())
		}
	}
	return stack
}

// stack returns the levels that decide all of the command's keys.
func (e *entry) stack() levelStack {
	stack := e.group.stack()
	stack[config.BuiltIn] = e.builtIn
	stack.add(config.Code, e.code.Own())
	stack.add(config.Override, e.override.Own())
	for source, levels := range sourceLevels {
		stack.add(levels.section, e.tree.documents[source].Commands[e.name].Own())
	}
	return stack
}

// publish puts the levels in force for g and some of its members, or for all of
// them if what they share has changed.
func (t *Tree) publish(g *group, members ...*entry) {
	stack := g.stack()
	s := stack.resolve()
	changed := g.inForce == nil || *g.inForce != s
	if changed {
		g.inForce = &s
		g.members[0].member.ConfigureGroup(&s)
	}
	// A new member with the group's name takes the group's section from the others.
	if changed || len(members) == 1 && members[0].name == g.name {
		members = g.members
	}
	for _, e := range members {
		e.publish()
	}
}

func (t *Tree) publishAll() {
	for _, g := range t.groups {
		g.gather()
		t.publish(g, g.members...)
	}
}

func (e *entry) publish() {
	stack := e.stack()
	s := stack.resolve()
	stopped := !s.Retry.Enabled && slices.ContainsFunc(stack[:], retryEnabled.In)
	if e.inForce == nil || *e.inForce != s || e.retriesStopped != stopped {
		e.inForce, e.retriesStopped = &s, stopped
		e.member.Configure(&s, stopped)
	}
}

var retryEnabled = must(config.LookupKey("retry.enabled"))
