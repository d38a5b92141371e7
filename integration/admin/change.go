package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

type settingsChange = change[adminapi.Settings]

// changeSettings answers with the scope's settings once apply has changed them.
func (h *handler) changeSettings(s summary, scope config.Scope, apply func() (*adminapi.Receipt, error)) settingsChange {
	return settingsChange{s, func(context.Context) (adminapi.Settings, string, error) {
		before, err := h.settings(scope)
		if err != nil {
			return before, "", err
		}
		receipt, err := apply()
		if err != nil {
			return before, "", err
		}
		after, _ := h.settings(scope) // a name is never removed
		after.Receipt = receipt
		return after, difference(before, after), nil
	}}
}

func (h *handler) override(c config.Change) (*adminapi.Receipt, error) {
	receipt, err := h.reg.Change(c)
	return &adminapi.Receipt{Receipt: receipt}, err
}

func (h *handler) set(r adminapi.SetRequest) settingsChange {
	return h.changeSettings(summarizeSet(r), r.Scope, func() (*adminapi.Receipt, error) {
		if len(r.Values) == 0 {
			return nil, adminapi.ErrNoValues
		}
		return h.override(config.Change{Scope: r.Scope, Set: r.Values, Everywhere: r.Everywhere, Seen: r.Seen})
	})
}

func (h *handler) unset(r adminapi.UnsetRequest) settingsChange {
	return h.changeSettings(summarizeUnset(r), r.Scope, func() (*adminapi.Receipt, error) {
		return h.override(config.Change{Scope: r.Scope, Unset: r.Keys, UnsetAll: len(r.Keys) == 0, Everywhere: r.Everywhere, Seen: r.Seen})
	})
}

func (h *handler) undo(r adminapi.Receipt) settingsChange {
	return h.changeSettings(summarizeUndo(r), r.Scope, func() (*adminapi.Receipt, error) {
		if r.ID != "" {
			return nil, adminapi.Refuse(http.StatusBadRequest, "the receipt is a fleet's: send it to the dashboard that made the change")
		}
		return nil, h.reg.Undo(r.Receipt)
	})
}

func (h *handler) reset(r adminapi.ResetRequest) settingsChange {
	return h.changeSettings(summarizeReset(r), r.Scope, func() (*adminapi.Receipt, error) {
		if r.Name == everyCommand {
			return nil, adminapi.Refuse(http.StatusBadRequest, `"*" cannot be reset: name one command or group`)
		}
		view, err := h.reg.Inspect(r.Scope)
		if err != nil {
			return nil, err
		}
		return nil, h.reg.ResetCircuit(view.Members[0]) // the group's own name may be that of a command elsewhere
	})
}

// difference describes the values that differ between two readings for one name.
func difference(before, after adminapi.Settings) string {
	var changed []string
	for _, s := range after.Settings {
		if was := before.Find(s.Key).Value; was != s.Value {
			changed = append(changed, fmt.Sprintf("%s=%s (was %s)", s.Key, s.Value, was))
		}
	}
	return strings.Join(changed, ", ")
}

func summarizeSet(r adminapi.SetRequest) summary {
	var asked []string
	for _, key := range slices.Sorted(maps.Keys(r.Values)) {
		asked = append(asked, key+"="+r.Values[key])
	}
	return summarizeEdit("set", asked, r.ChangeRequest)
}

func summarizeUnset(r adminapi.UnsetRequest) summary {
	if len(r.Keys) == 0 {
		return summarizeEdit("unset", []string{"all overrides"}, r.ChangeRequest)
	}
	return summarizeEdit("unset", r.Keys, r.ChangeRequest)
}

func summarizeEdit(action string, asked []string, r adminapi.ChangeRequest) summary {
	text := strings.Join(asked, ", ")
	if r.Everywhere {
		text += " everywhere"
	}
	return summary{action, r.Name, text}
}

func summarizeUndo(r adminapi.Receipt) summary {
	return summary{"undo", r.Scope.Name, strings.Join(r.Keys, ", ")}
}

func summarizeReset(r adminapi.ResetRequest) summary {
	return summary{"reset", r.Name, "close the circuit"}
}
