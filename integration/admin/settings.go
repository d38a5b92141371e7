package admin

import (
	"cmp"
	"context"
	"net/url"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

const everyCommand = "*"

func parseScope(query url.Values) (scope config.Scope, err error) {
	scope.Name = query.Get("name")
	scope.IsGroup, err = switchParam(query, "is_group")
	return scope, cmp.Or(err, requireName(scope.Name))
}

func (h *handler) explain(_ context.Context, query url.Values) (adminapi.Settings, error) {
	scope, err := parseScope(query)
	if err != nil {
		return adminapi.Settings{}, err
	}
	return h.settings(scope)
}

// resolve returns the named command and its group, or for the name of a group
// that is no command's, a member and that name.
func (h *handler) resolve(name string) (member, group string, err error) {
	if err := requireName(name); err != nil || name == everyCommand {
		return name, "", err
	}
	group, err = h.reg.GroupOf(name)
	if err == nil {
		return name, group, nil
	}
	for _, member := range h.reg.Names() {
		if group, _ := h.reg.GroupOf(member); group == name {
			return member, name, nil
		}
	}
	return "", "", err
}

func (h *handler) settings(scope config.Scope) (adminapi.Settings, error) {
	if err := requireName(scope.Name); err != nil {
		return adminapi.Settings{}, err
	}
	view, err := h.reg.Inspect(scope)
	if err != nil {
		return adminapi.Settings{}, err
	}
	lacks := make(map[string]string)
	if st, err := h.reg.Stats(scope.Name); err == nil && !view.Scope.IsGroup {
		for _, f := range setting.Features() {
			lacks[setting.Switch(f)] = st.Lacks(config.Feature(f))
		}
	}
	all := adminapi.Settings{Scope: view.Scope, Group: view.Group, Members: view.Members, Overrides: view.Overrides}
	for i, key := range setting.Keys() {
		e := view.Settings[i]
		// A group's unset also removes a shared key that was set through a member.
		overridden := e.Scope == view.Scope || view.Scope.IsGroup && e.Level == config.Override
		s := adminapi.Setting{
			Key: key.Name, Value: e.Value, Level: e.Level.String(), SetFor: e.Scope, Overridden: overridden,
			Differing: view.Differing[key.Name], DifferingValues: h.valuesOf(key, view.Differing[key.Name]), Lacks: lacks[key.Name],
			Type: string(key.Type), Choices: key.Choices, Auto: key.Auto, Help: key.Help, Shared: key.Shared,
		}
		if overridden {
			s.Uncovered = view.Uncovered[key.Name]
		}
		all.Settings = append(all.Settings, s)
	}
	return all, nil
}

// valuesOf returns the value of key for the first few of the commands.
func (h *handler) valuesOf(key *setting.Key, commands []string) (values []string) {
	for _, name := range commands[:min(len(commands), adminapi.MaxDifferingValues)] {
		s, _ := h.reg.Settings(name) // a name is never removed
		values = append(values, key.Format(&s))
	}
	return values
}

// checkValue reads a value as a change would, so that a client can know what it is
// about to set before it asks its user.
func checkValue(_ context.Context, query url.Values) (checked adminapi.Checked, _ error) {
	values, err := setting.With(config.Values{}, query.Get("key"), query.Get("value"))
	for _, value := range values.All() {
		checked.Value = value
	}
	return checked, err
}
