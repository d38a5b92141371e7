package config

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"slices"
)

// Values is some keys, each with a valid value. It is immutable, and the zero
// value is empty.
type Values struct {
	rows uint64
	from *Settings // only the fields in rows mean anything
}

func each(rows uint64) iter.Seq[*Key] {
	return func(yield func(*Key) bool) {
		for ; rows != 0 && yield(&table[bits.TrailingZeros64(rows)]); rows &= rows - 1 {
		}
	}
}

// ParseValues reads keys and values as people type them. Its error names each
// one that is unknown, not allowed, or given twice in different spellings.
func ParseValues(text map[string]string) (Values, error) {
	v := Values{from: new(Default())}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(text)) {
		problems = append(problems, v.read(name, text[name]))
	}
	if err := errors.Join(problems...); err != nil {
		return Values{}, err
	}
	return v, nil
}

// With returns v and one more key, read as people type it. A key that v already
// has is an error.
func (v Values) With(name, text string) (Values, error) {
	next := Values{rows: v.rows, from: new(Default())}
	v.ApplyTo(next.from)
	if err := next.read(name, text); err != nil {
		return v, err
	}
	return next, nil
}

// read adds a key to a v that is not shared yet, and whose settings are all valid.
func (v *Values) read(name, text string) error {
	row, err := findRow(name)
	if err != nil {
		return err
	}
	k := &table[row]
	if v.rows&(1<<row) != 0 {
		return fmt.Errorf("%s: given twice: keep one", k.Name)
	}
	if err = k.parse(v.from, text); err == nil {
		err = v.from.Validate()
	}
	if err != nil {
		k.assign(v.from, new(Default()))
		return err
	}
	v.rows |= 1 << row
	return nil
}

// Changed returns the keys that differ between two valid settings, with their
// values in after.
func Changed(before, after *Settings) Values {
	if *before == *after {
		return Values{}
	}
	return Values{rows: differing(before, after), from: new(*after)}
}

func differing(a, b *Settings) (rows uint64) {
	for i := range table {
		if !table[i].equal(a, b) {
			rows |= 1 << i
		}
	}
	return rows
}

// Assigned returns the keys that fn assigns when run over base, even to the
// value they had. To tell, it runs fn again over settings with other values.
func Assigned(base Settings, fn func(*Settings)) (Values, error) {
	if fn == nil {
		return Values{}, nil
	}
	result := base
	fn(&result)
	if err := result.Validate(); err != nil {
		return Values{}, err
	}
	rows := differing(&base, &result)
	// A key counts only if it is assigned with just itself altered, since
	// altering others may have led fn down another branch.
	for suspects := reassigned(base, 1<<len(table)-1, fn) &^ rows; suspects != 0; suspects &= suspects - 1 {
		row := suspects & -suspects
		rows |= reassigned(base, row, fn) & row
	}
	return Values{rows: rows, from: &result}, nil
}

// reassigned alters some rows of s, and returns the rows that fn then changes.
func reassigned(s Settings, rows uint64, fn func(*Settings)) uint64 {
	for k := range each(rows) {
		k.alter(&s)
	}
	after := s
	fn(&after)
	return differing(&s, &after)
}

// Len returns the number of keys.
func (v Values) Len() int { return bits.OnesCount64(v.rows) }

// All yields each key's name and value, in the order of [Keys].
func (v Values) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for k := range each(v.rows) {
			if !yield(k.Name, k.format(v.from)) {
				return
			}
		}
	}
}

// ApplyTo assigns v's keys in s.
func (v Values) ApplyTo(s *Settings) {
	for k := range each(v.rows) {
		k.assign(s, v.from)
	}
}

// Merge returns the keys of both, with stronger's value where they share one.
func (v Values) Merge(stronger Values) Values {
	switch {
	case stronger.rows == 0:
		return v
	case v.rows&^stronger.rows == 0:
		return stronger
	}
	merged := Values{rows: v.rows | stronger.rows, from: new(*v.from)}
	stronger.ApplyTo(merged.from)
	return merged
}

// Conflicts returns the keys to which other gives another value than v, with v's.
func (v Values) Conflicts(other Values) Values {
	if v.rows&other.rows == 0 {
		return Values{}
	}
	return v.only(other.rows & differing(v.from, other.from))
}

// Without returns v less the named keys, which must be known.
func (v Values) Without(names ...string) (Values, error) {
	keep := v.rows
	for _, name := range names {
		row, err := findRow(name)
		if err != nil {
			return v, err
		}
		keep &^= 1 << row
	}
	return v.only(keep), nil
}

// Split parts the keys that belong to a command from those that belong to its group.
func (v Values) Split() (command, group Values) { return v.only(^groupRows), v.only(groupRows) }

func (v Values) only(rows uint64) Values {
	if v.rows&rows == 0 {
		return Values{}
	}
	return Values{rows: v.rows & rows, from: v.from}
}
