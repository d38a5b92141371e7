package config

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// Values is some keys, each with a valid value. It is immutable, and the zero
// value is empty.
type Values struct {
	list []*value // in the order of the table
}

type value struct {
	key    *Key
	text   string // equal values have equal text
	assign func(*Settings)
}

func (k *Key) valueIn(s *Settings) *value {
	return &value{key: k, text: k.format(s), assign: k.read(s)}
}

// Len returns the number of keys.
func (v Values) Len() int { return len(v.list) }

// All yields each key's name and value, feature by feature.
func (v Values) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, item := range v.list {
			if !yield(item.key.Name, item.text) {
				return
			}
		}
	}
}

// ApplyTo assigns v's keys in s.
func (v Values) ApplyTo(s *Settings) {
	for _, item := range v.list {
		item.assign(s)
	}
}

// find returns the place that k has in the list, or would have.
func (v Values) find(k *Key) (at int, found bool) {
	return slices.BinarySearchFunc(v.list, k.row, func(item *value, row int) int { return item.key.row - row })
}

// In reports whether v has the key.
func (k *Key) In(v Values) bool {
	_, found := v.find(k)
	return found
}

// ParseValues reads keys and values as people type them. Its error names each one
// that is unknown, not allowed, or given twice in different spellings.
func ParseValues(text map[string]string) (Values, error) {
	var (
		v        Values
		problems []error
	)
	for _, name := range slices.Sorted(maps.Keys(text)) {
		var err error
		v, err = v.With(name, text[name])
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return Values{}, err
	}
	return v, nil
}

// With returns v and one more key, read as people type it. After an error, which
// a key that v already has is too, it returns v.
func (v Values) With(name, text string) (Values, error) {
	k, err := LookupKey(name)
	if err != nil {
		return v, err
	}
	at, found := v.find(k)
	if found {
		return v, fmt.Errorf("%s: given twice: keep one", k.Name)
	}
	s := Default()
	if err := k.parse(&s, text); err != nil {
		return v, err
	}
	if err := s.Validate(); err != nil {
		return v, err
	}
	return Values{slices.Concat(v.list[:at], []*value{k.valueIn(&s)}, v.list[at:])}, nil
}

// Without returns v less the named keys, which must be known.
func (v Values) Without(names ...string) (Values, error) {
	dropped := make(map[*Key]bool)
	for _, name := range names {
		k, err := LookupKey(name)
		if err != nil {
			return v, err
		}
		dropped[k] = true
	}
	return v.filter(func(k *Key) bool { return !dropped[k] }), nil
}

// filter returns the keys of v for which keep is true.
func (v Values) filter(keep func(*Key) bool) Values {
	drop := func(item *value) bool { return !keep(item.key) }
	if !slices.ContainsFunc(v.list, drop) {
		return v
	}
	return Values{slices.DeleteFunc(slices.Clone(v.list), drop)}
}

// Shared returns the keys of v that are the same for all commands of a group.
func (v Values) Shared() Values { return v.filter(func(k *Key) bool { return k.Shared }) }

// Own returns the keys of v that each command has for itself.
func (v Values) Own() Values { return v.filter(func(k *Key) bool { return !k.Shared }) }

// Merge returns the keys of both, with stronger's value where they share one.
func (v Values) Merge(stronger Values) Values {
	if stronger.Len() == 0 {
		return v
	}
	rest := v.filter(func(k *Key) bool { return !k.In(stronger) })
	if rest.Len() == 0 {
		return stronger
	}
	return JoinValues([]Values{rest, stronger})
}

// JoinValues returns the keys of all the parts, no two of which may have the same key.
func JoinValues(parts []Values) Values {
	list := make([]*value, 0, len(parts))
	for _, part := range parts {
		list = append(list, part.list...)
	}
	slices.SortFunc(list, func(a, b *value) int { return a.key.row - b.key.row })
	return Values{list}
}

// Conflicts returns the keys to which other gives another value than v, with v's.
func (v Values) Conflicts(other Values) (conflicts Values) {
	for _, item := range v.list {
		if at, found := other.find(item.key); found && other.list[at].text != item.text {
			conflicts.list = append(conflicts.list, item)
		}
	}
	return conflicts
}

// Changed returns the keys that differ between two valid settings, with their
// values in after.
func Changed(before, after *Settings) (changed Values) {
	for _, k := range keys {
		if !k.equal(before, after) {
			changed.list = append(changed.list, k.valueIn(after))
		}
	}
	return changed
}

// Assigned returns the keys that change assigns when it is run over base.
//
// Go cannot observe an assignment, and one run misses a key that is assigned the
// value it had. Such a key must count, or a command that asks for the default
// would silently get the value of another command in its group. So change runs
// once more, over settings in which every key differs from base. A key that
// comes out of both runs the same was assigned.
func Assigned(base Settings, change func(*Settings)) (assigned Values, _ error) {
	if change == nil {
		return Values{}, nil
	}
	first, second := base, base
	change(&first)
	if err := first.Validate(); err != nil {
		return Values{}, err
	}
	for _, k := range keys {
		k.alter(&second)
	}
	change(&second)
	for _, k := range keys {
		if !k.equal(&first, &base) || k.equal(&first, &second) {
			assigned.list = append(assigned.list, k.valueIn(&first))
		}
	}
	return assigned, nil
}
