package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Settings implements [adminapi.API], with each value that processes disagree on.
func (f *Fleet) Settings(ctx context.Context, scope config.Scope) (adminapi.Settings, error) {
	var (
		doc      config.Document
		storeErr error
		reading  sync.WaitGroup
	)
	if f.config.Editor != nil {
		reading.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, f.storeWait())
			defer cancel()
			doc, storeErr = f.config.Editor.Get(ctx)
		})
	}
	each := f.readSettings(ctx, scope)
	reading.Wait()
	if len(each.good()) == 0 {
		return adminapi.Settings{}, cmp.Or(each.failure(), errors.New("no process was asked for its settings"))
	}
	merged := mergeSettings(each.good())
	merged.Missed = each.missed()
	if storeErr != nil { // the processes still say what has reached them
		merged.Missed = append(merged.Missed, adminapi.Miss{Process: f.config.Store, Error: errorText(storeErr)})
	} else if f.config.Editor != nil {
		f.showStored(&merged, doc)
	}
	return merged, nil
}

func (f *Fleet) readSettings(ctx context.Context, scope config.Scope) answers[adminapi.Settings] {
	return readPath(ctx, f, func(p *process) *cache[adminapi.Settings] { return &p.settings }, adminapi.PathSettings, scopeQuery(scope))
}

func scopeQuery(scope config.Scope) url.Values {
	return url.Values{"name": {scope.Name}, "is_group": {strconv.FormatBool(scope.IsGroup)}}
}

func (p *process) readSettings(ctx context.Context, scope config.Scope) (adminapi.Settings, error) {
	return get[adminapi.Settings](ctx, p, adminapi.PathSettings, scopeQuery(scope))
}

// mergeSettings needs at least one answer.
func mergeSettings(each []answer[adminapi.Settings]) adminapi.Settings {
	merged := adminapi.Settings{Scope: each[0].value.Scope, Group: each[0].value.Group}
	var keys []string
	byKey := make(map[string][]answer[adminapi.Setting])
	for _, a := range each {
		for _, s := range a.value.Settings {
			if byKey[s.Key] == nil {
				keys = append(keys, s.Key)
			}
			byKey[s.Key] = append(byKey[s.Key], answer[adminapi.Setting]{process: a.process, value: s})
		}
		merged.Members, merged.Endpoints = append(merged.Members, a.value.Members...), append(merged.Endpoints, a.value.Endpoints...)
		merged.Overrides, merged.Stored = append(merged.Overrides, a.value.Overrides...), append(merged.Stored, a.value.Stored...)
	}
	merged.Members, merged.Endpoints = slices.Compact(slices.Sorted(slices.Values(merged.Members))), slices.Compact(slices.Sorted(slices.Values(merged.Endpoints)))
	merged.Stored = unique(merged.Stored, func(v adminapi.Stored) adminapi.Stored { return v })
	merged.Overrides = unique(merged.Overrides, func(o config.Assignment) config.Assignment {
		return config.Assignment{Scope: o.Scope, Key: o.Key, Value: o.Value}
	})
	sortOverrides(merged.Overrides)
	for _, key := range keys {
		merged.Settings = append(merged.Settings, mergeSetting(key, byKey[key]))
	}
	return merged
}

// unique keeps the first of the elements that have the same key.
func unique[T any, K comparable](all []T, key func(T) K) []T {
	seen := make(map[K]bool)
	return slices.DeleteFunc(all, func(v T) bool {
		again := seen[key(v)]
		seen[key(v)] = true
		return again
	})
}

// sortOverrides puts the widest first.
func sortOverrides(all []config.Assignment) {
	narrowness := func(s config.Scope) int {
		switch {
		case s.Name == adminapi.EveryCommand:
			return 0
		case s.IsGroup:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b config.Assignment) int { return cmp.Compare(narrowness(a.Scope), narrowness(b.Scope)) })
}

// mergeSetting returns the usual value of a key. It counts as overridden if it is so
// in any process, since an unset would then have an effect.
func mergeSetting(key string, each []answer[adminapi.Setting]) adminapi.Setting {
	var (
		votes      []vote
		overridden bool
		differing  = make(map[string]string)
	)
	for _, a := range each {
		s := a.value
		votes, overridden = append(votes, vote{s.Value, new(a.known())}), overridden || s.Overridden
		for i, name := range s.Differing {
			if i < len(s.DifferingValues) {
				differing[name] = s.DifferingValues[i]
			} else if _, ok := differing[name]; !ok {
				differing[name] = ""
			}
		}
	}
	value := usual(key, votes)
	merged := each[slices.IndexFunc(votes, func(v vote) bool { return v.value == value })].value
	merged.Overridden, merged.Differing, merged.DifferingValues = overridden, slices.Sorted(maps.Keys(differing)), nil
	for _, name := range merged.Differing[:min(len(differing), adminapi.MaxDifferingValues)] {
		merged.DifferingValues = append(merged.DifferingValues, differing[name])
	}
	if variants := variantsOf(each, merged); len(variants) > 1 {
		merged.Variants = variants
	}
	return merged
}

// variantsOf returns each value with its processes, the usual one first.
func variantsOf(each []answer[adminapi.Setting], usual adminapi.Setting) []adminapi.Variant {
	variants := []adminapi.Variant{{Value: usual.Value, Level: usual.Level}}
	for _, a := range each {
		i := slices.IndexFunc(variants, func(v adminapi.Variant) bool { return v.Value == a.value.Value })
		if i < 0 {
			i, variants = len(variants), append(variants, adminapi.Variant{Value: a.value.Value, Level: a.value.Level})
		}
		variants[i].Processes = append(variants[i].Processes, a.name)
	}
	slices.SortStableFunc(variants[1:], func(a, b adminapi.Variant) int { return cmp.Compare(len(b.Processes), len(a.Processes)) })
	return variants
}
