package admin

import (
	"context"
	"slices"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// resolve returns the named command and its group, or for the name of a group
// that is no command's, a member and that name.
func (p *process) resolve(name string) (member, group string, err error) {
	group, err = p.reg.GroupOf(name)
	if err == nil {
		return name, group, nil
	}
	for _, member := range p.reg.Names() {
		if group, _ := p.reg.GroupOf(member); group == name {
			return member, name, nil
		}
	}
	return "", "", err
}

// Settings implements [adminapi.API].
func (p *process) Settings(_ context.Context, scope config.Scope) (adminapi.Settings, error) {
	// These are read first, so that a value which is listed as stored has had its effect on the view.
	fromEtcd, fromRedis := p.reg.Document(config.FromEtcd), p.reg.Document(config.FromRedis)
	view, err := p.reg.Inspect(scope)
	if err != nil {
		return adminapi.Settings{}, refusal(err)
	}
	lacks := make(map[string]string)
	if st, err := p.reg.Stats(scope.Name); err == nil && !view.Scope.IsGroup {
		for _, f := range config.Features() {
			lacks[f.Key()] = st.Lacks(f)
		}
	}
	all := adminapi.Settings{Scope: view.Scope, Group: view.Group, Members: view.Members, Overrides: view.Overrides, Endpoints: p.endpoints(view)}
	all.Stored = slices.Concat(all.StoredIn(config.Etcd.String(), fromEtcd), all.StoredIn(config.Redis.String(), fromRedis))
	for i, key := range config.Keys() {
		e := view.Settings[i]
		// A group's unset also removes a shared key that was set through a member.
		overridden := e.Scope == view.Scope || view.Scope.IsGroup && e.Level == config.Override
		s := adminapi.Setting{
			Key: key.Name, Value: e.Value, Level: e.Level.String(), SetFor: e.Scope, Overridden: overridden,
			Differing: view.Differing[key.Name], DifferingValues: p.valuesOf(key, view.Differing[key.Name]), Lacks: lacks[key.Name],
			Type: string(key.Type), Choices: key.Choices, Auto: key.Auto, Help: key.Help, Shared: key.Shared,
		}
		if overridden {
			s.Uncovered = view.Uncovered[key.Name]
		}
		all.Settings = append(all.Settings, s)
	}
	return all, nil
}

// endpoints returns the names of those that the commands of a view have.
func (p *process) endpoints(view config.View) (names []string) {
	reader, commands := p.reg.StatsReader(), view.Members[:min(len(view.Members), 1)] // a group's commands share them
	if view.Scope.Name == adminapi.EveryCommand {
		commands = p.reg.Names()
	}
	for _, name := range commands {
		st, _ := reader.Stats(name) // a name is never removed
		for _, e := range st.Endpoints {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// valuesOf returns the value of key for the first few of the commands.
func (p *process) valuesOf(key *config.Key, commands []string) (values []string) {
	for _, name := range commands[:min(len(commands), adminapi.MaxDifferingValues)] {
		s, _ := p.reg.Settings(name) // a name is never removed
		values = append(values, key.Format(&s))
	}
	return values
}
