package adminapi

import (
	"maps"
	"net/http"
	"slices"

	"github.com/resilient/resilient/config"
)

// EveryCommand is the name of the scope that has all commands.
const EveryCommand = "*"

// ChangeRequest asks for a Set, an Unset or a Reset.
type ChangeRequest struct {
	Origin
	Intent
	// Seen has the values that the caller takes to be in force. If one is not, nothing changes.
	Seen map[string]string `json:"seen,omitempty"`
	// SeenOverrides, unless it is nil, has the overrides and stored values of these
	// keys that the caller knows of. If there is another, nothing changes.
	SeenOverrides []config.Assignment `json:"seen_overrides,omitzero"`
	// Temporary has a fleet that stores its changes touch only overrides, as when its
	// store is down. StoredOnly has it leave them alone.
	Temporary  bool `json:"temporary,omitempty"`
	StoredOnly bool `json:"stored_only,omitempty"`
	// Repeated marks a change that is sent again. It yields to a later one.
	Repeated bool `json:"repeated,omitempty"`
}

// Prepare checks the request, spells its keys and values as the settings show
// them, and completes its origin.
func (r *ChangeRequest) Prepare(action Action) (err error) {
	switch {
	case r.Name == "":
		return ErrNoName
	case action == Set && len(r.Values) == 0:
		return Refuse(http.StatusBadRequest, `values is empty: give keys and values, such as {"timeout.limit": "1s"}`)
	case action != Set && len(r.Values) > 0, action != Unset && len(r.Keys) > 0:
		return Refuse(http.StatusBadRequest, "only a set takes values, and only an unset takes keys")
	case action == Reset && r.Name == EveryCommand:
		return Refuse(http.StatusBadRequest, `"*" cannot be reset: name one command or group`)
	case action != Reset && !action.IsEdit():
		return Refuse(http.StatusBadRequest, "%.32q is no change of settings: use set, unset or reset", action)
	case r.Temporary && r.StoredOnly:
		return Refuse(http.StatusBadRequest, "temporary and stored_only exclude each other: keep one")
	}
	r.Complete()
	if r.Values, err = canonical(r.Values); err != nil {
		return err
	}
	if r.Seen, err = canonical(r.Seen); err != nil {
		return err
	}
	r.Keys = slices.Clone(r.Keys)
	for i, name := range r.Keys {
		key, err := config.LookupKey(name)
		if err != nil {
			return Refuse(http.StatusUnprocessableEntity, "%v", err)
		}
		r.Keys[i] = key.Name
	}
	return nil
}

func canonical(typed map[string]string) (map[string]string, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	values, err := config.ParseValues(typed)
	if err != nil {
		return nil, Refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return maps.Collect(values.All()), nil
}

// Named returns the keys that are set or unset, which for an unset of all is none.
func (in *Intent) Named() []string {
	return slices.Concat(in.Keys, slices.Sorted(maps.Keys(in.Values)))
}

// Touches reports whether key is set or unset.
func (in *Intent) Touches(key string) bool {
	_, isSet := in.Values[key]
	return isSet || slices.Contains(in.Keys, key) || len(in.Values)+len(in.Keys) == 0
}

// CheckSeen returns a conflict unless now is what the caller has seen.
func (r *ChangeRequest) CheckSeen(now Settings) error {
	for _, key := range slices.Sorted(maps.Keys(r.Seen)) {
		if value := now.Find(key).Value; value != r.Seen[key] {
			return Refuse(http.StatusConflict, "the settings have changed meanwhile: %s is now %s, not %s", key, value, r.Seen[key])
		}
	}
	return r.CheckSeenOverrides(now.Overrides)
}

// CheckSeenOverrides returns a conflict if the caller has not seen one of all that it touches.
func (r *ChangeRequest) CheckSeenOverrides(all []config.Assignment) error {
	for _, o := range all {
		same := func(seen config.Assignment) bool {
			return seen.Scope.Name == o.Scope.Name && seen.Key == o.Key && seen.Value == o.Value
		}
		if r.SeenOverrides != nil && r.Touches(o.Key) && !slices.ContainsFunc(r.SeenOverrides, same) {
			return Refuse(http.StatusConflict, "the settings have changed meanwhile: %s has been set to %s for %q", o.Key, o.Value, o.Scope.Name)
		}
	}
	return nil
}
