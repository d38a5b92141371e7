package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

const everyCommand = "*"

func (h *handler) explain(query url.Values) (adminapi.Settings, error) {
	isGroup, err := strconv.ParseBool(cmp.Or(query.Get("is_group"), "false"))
	if err != nil {
		return adminapi.Settings{}, refuse(http.StatusBadRequest, "is_group: %.32q is not allowed: use true or false", query.Get("is_group"))
	}
	return h.settings(config.Scope{Name: query.Get("name"), IsGroup: isGroup})
}

// resolve returns the named command and its group, or for the name of a group
// that is no command's, a member and that name.
func (h *handler) resolve(name string) (member, group string, err error) {
	if err := requireName(name); err != nil || name == everyCommand {
		return name, "", err
	}
	st, err := h.reg.Stats(name)
	if err == nil {
		return name, st.Group, nil
	}
	for _, member := range h.reg.Names() {
		if st, _ := h.reg.Stats(member); st.Group == name {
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

// check reads a value as a change would, so that a client can know what it is
// about to set before it asks its user.
func (*handler) check(query url.Values) (checked adminapi.Checked, _ error) {
	values, err := setting.With(config.Values{}, query.Get("key"), query.Get("value"))
	for _, value := range values.All() {
		checked.Value = value
	}
	return checked, err
}

// difference describes the values that differ between two readings for one name.
func difference(before, after adminapi.Settings) string {
	var changed []string
	for _, s := range after.Settings {
		i := slices.IndexFunc(before.Settings, func(old adminapi.Setting) bool { return old.Key == s.Key })
		if i >= 0 && before.Settings[i].Value != s.Value {
			changed = append(changed, fmt.Sprintf("%s=%s (was %s)", s.Key, s.Value, before.Settings[i].Value))
		}
	}
	return strings.Join(changed, ", ")
}

func (h *handler) set(r adminapi.SetRequest) change {
	var asked []string
	for _, key := range slices.Sorted(maps.Keys(r.Values)) {
		asked = append(asked, key+"="+r.Values[key])
	}
	return change{"set", r.Scope, describeRequest(asked, r.ChangeRequest), func() (*config.Receipt, error) {
		if len(r.Values) == 0 {
			return nil, refuse(http.StatusBadRequest, `values is empty: give keys and values, such as {"timeout.limit": "1s"}`)
		}
		receipt, err := h.reg.Change(config.Change{Scope: r.Scope, Set: r.Values, Everywhere: r.Everywhere, Seen: r.Seen})
		return &receipt, err
	}}
}

func (h *handler) unset(r adminapi.UnsetRequest) change {
	asked := r.Keys
	if len(r.Keys) == 0 {
		asked = []string{"all overrides"}
	}
	return change{"unset", r.Scope, describeRequest(asked, r.ChangeRequest), func() (*config.Receipt, error) {
		receipt, err := h.reg.Change(config.Change{Scope: r.Scope, Unset: r.Keys, UnsetAll: len(r.Keys) == 0, Everywhere: r.Everywhere, Seen: r.Seen})
		return &receipt, err
	}}
}

// describeRequest words a set or an unset for the log.
func describeRequest(asked []string, r adminapi.ChangeRequest) string {
	text := strings.Join(asked, ", ")
	if r.Everywhere {
		text += " everywhere"
	}
	return text
}

func (h *handler) undo(r config.Receipt) change {
	return change{"undo", r.Scope, strings.Join(r.Keys, ", "), func() (*config.Receipt, error) { return nil, h.reg.Undo(r) }}
}

func (h *handler) reset(r adminapi.ResetRequest) change {
	return change{"reset", r.Scope, "close the circuit", func() (*config.Receipt, error) {
		if r.Name == everyCommand {
			return nil, refuse(http.StatusBadRequest, `"*" cannot be reset: name one command or group`)
		}
		view, err := h.reg.Inspect(r.Scope)
		if err != nil {
			return nil, err
		}
		return nil, h.reg.ResetCircuit(view.Members[0]) // the group's own name may be that of a command elsewhere
	}}
}
