package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Settings returns the settings of a scope, with each value that processes disagree on.
func (f *Fleet) Settings(ctx context.Context, scope config.Scope) (adminapi.Settings, error) {
	stored := make(chan config.Document, 1)
	go func() { stored <- f.peek(ctx) }()
	each, err := f.readSettings(ctx, scope)
	if err != nil {
		return adminapi.Settings{}, err
	}
	merged := mergeSettings(each.good())
	merged.Missed = each.missed()
	f.showStored(&merged, <-stored)
	return merged, nil
}

// readSettings fails only if no process has answered with the scope's settings.
func (f *Fleet) readSettings(ctx context.Context, scope config.Scope) (answers[adminapi.Settings], error) {
	each := readPath(ctx, f, func(p *process) *cache[adminapi.Settings] { return &p.settings }, adminapi.PathSettings, scopeQuery(scope))
	if len(each.good()) == 0 {
		return each, each.failure()
	}
	return each, nil
}

func scopeQuery(scope config.Scope) url.Values {
	return url.Values{"name": {scope.Name}, "is_group": {strconv.FormatBool(scope.IsGroup)}}
}

func (p *process) readSettings(ctx context.Context, scope config.Scope) (adminapi.Settings, error) {
	return get[adminapi.Settings](ctx, p, adminapi.PathSettings, scopeQuery(scope))
}

// mergeSettings needs at least one answer. Processes of the first release come
// last, so that the keys, and the values in a tie, are those of a later one.
func mergeSettings(each []answer[adminapi.Settings]) adminapi.Settings {
	var current, old []answer[adminapi.Settings]
	for _, a := range each {
		if a.known().isOld() {
			old = append(old, a)
		} else {
			current = append(current, a)
		}
	}
	each = slices.Concat(current, old)
	merged := adminapi.Settings{Scope: each[0].value.Scope, Group: each[0].value.Group}
	var keys []string
	members, overrides := make(map[string]bool), make(map[config.Assignment]bool)
	byKey := make(map[string][]answer[adminapi.Setting])
	for _, a := range each {
		for _, s := range a.value.Settings {
			if byKey[s.Key] == nil {
				keys = append(keys, s.Key)
			}
			byKey[s.Key] = append(byKey[s.Key], answer[adminapi.Setting]{process: a.process, value: s})
		}
		for _, name := range a.value.Members {
			members[name] = true
		}
		for _, o := range overridesOf(a.value) {
			if same := (config.Assignment{Scope: o.Scope, Key: o.Key, Value: o.Value}); !overrides[same] {
				overrides[same], merged.Overrides = true, append(merged.Overrides, o)
			}
		}
	}
	merged.Members = slices.Sorted(maps.Keys(members))
	sortOverrides(merged.Overrides)
	for _, key := range keys {
		merged.Settings = append(merged.Settings, mergeSetting(byKey[key]))
	}
	return merged
}

// sortOverrides puts the widest first.
func sortOverrides(all []config.Assignment) {
	narrowness := func(s config.Scope) int {
		switch {
		case s.Name == everyCommand:
			return 0
		case s.IsGroup:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b config.Assignment) int { return cmp.Compare(narrowness(a.Scope), narrowness(b.Scope)) })
}

// mergeSetting returns the most common value of a key. It counts as overridden if
// it is so in any process, since an unset would then have an effect.
func mergeSetting(each []answer[adminapi.Setting]) adminapi.Setting {
	var (
		variants   []adminapi.Variant
		overridden bool
		differing  = make(map[string]string)
	)
	for _, a := range each {
		s := a.value
		i := slices.IndexFunc(variants, func(v adminapi.Variant) bool { return v.Value == s.Value })
		if i < 0 {
			i, variants = len(variants), append(variants, adminapi.Variant{Value: s.Value, Level: s.Level})
		}
		variants[i].Processes = append(variants[i].Processes, a.name)
		overridden = overridden || s.Overridden
		for i, name := range s.Differing {
			if i < len(s.DifferingValues) {
				differing[name] = s.DifferingValues[i]
			} else if _, ok := differing[name]; !ok {
				differing[name] = ""
			}
		}
	}
	slices.SortStableFunc(variants, func(a, b adminapi.Variant) int { return cmp.Compare(len(b.Processes), len(a.Processes)) })
	merged := each[slices.IndexFunc(each, func(a answer[adminapi.Setting]) bool { return a.value.Value == variants[0].Value })].value
	merged.Overridden, merged.Differing, merged.DifferingValues = overridden, slices.Sorted(maps.Keys(differing)), nil
	for _, name := range merged.Differing[:min(len(differing), adminapi.MaxDifferingValues)] {
		merged.DifferingValues = append(merged.DifferingValues, differing[name])
	}
	if len(variants) > 1 {
		merged.Variants = variants
	}
	return merged
}
