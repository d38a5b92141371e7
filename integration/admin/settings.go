package admin

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

const everyCommand = "*"

func (h *handler) explain(query url.Values) (adminapi.Settings, error) {
	return h.settings(query.Get("name"))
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

func (h *handler) settings(name string) (adminapi.Settings, error) {
	member, group, err := h.resolve(name)
	if err != nil {
		return adminapi.Settings{}, err
	}
	explained, err := h.reg.Explain(member)
	if err != nil {
		return adminapi.Settings{}, err
	}
	own := config.Override
	if name == everyCommand {
		own = config.OverrideAll
	}
	lacks := make(map[string]string)
	if st, err := h.reg.Stats(name); err == nil { // it is a command
		for _, f := range setting.Features() {
			lacks[setting.Switch(f)] = st.Lacks(config.Feature(f))
		}
	}
	all := adminapi.Settings{Name: name, Group: group, IsGroup: member != name}
	for i, key := range setting.Keys() {
		e := explained[i]
		all.Settings = append(all.Settings, adminapi.Setting{
			Key: key.Name, Value: e.Value, Level: e.Level.String(), Overridden: e.Level == own, Lacks: lacks[key.Name],
			Type: string(key.Type), Choices: key.Choices, Help: key.Help, Shared: key.Shared,
		})
	}
	return all, nil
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
	return change{"set", r.Name, strings.Join(asked, ", "), func() error {
		if len(r.Values) == 0 {
			return refuse(http.StatusBadRequest, `values is empty: give keys and values, such as {"timeout.limit": "1s"}`)
		}
		return h.reg.Set(r.Name, r.Values)
	}}
}

func (h *handler) unset(r adminapi.UnsetRequest) change {
	asked := "all overrides"
	if len(r.Keys) > 0 {
		asked = strings.Join(r.Keys, ", ")
	}
	return change{"unset", r.Name, asked, func() error { return h.reg.Unset(r.Name, r.Keys...) }}
}

func (h *handler) reset(r adminapi.ResetRequest) change {
	return change{"reset", r.Name, "close the circuit", func() error {
		if r.Name == everyCommand {
			return refuse(http.StatusBadRequest, `"*" cannot be reset: name one command or group`)
		}
		return h.reg.ResetCircuit(r.Name)
	}}
}
