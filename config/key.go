package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resilient/resilient/internal/check"
)

// maxText bounds a key or value given as text.
const maxText = 128

// Key describes one setting.
type Key struct {
	Name    string // such as "retry.max_attempts"
	Type    Type
	Choices []string // for TypeChoice; do not modify
	Help    string
	// Group is true if the key belongs to a command's group, and so is the same
	// for all its members.
	Group bool

	format func(*Settings) string
	parse  func(*Settings, string) error
	assign func(to, from *Settings)
	equal  func(a, b *Settings) bool
	alter  func(*Settings)
}

func key[T comparable](name string, c codec[T], field func(*Settings) *T, help string) Key {
	return Key{
		Name: name, Type: c.kind, Choices: c.choices, Help: help,
		Group: slices.ContainsFunc([]string{"circuit.", "bulkhead.", "ratelimit.", "retry.budget", "partitions."},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) }),
		format: func(s *Settings) string { return c.format(*field(s)) },
		parse: func(s *Settings, text string) (err error) {
			if len(text) > maxText {
				return fmt.Errorf("%s: a value of %d bytes is not allowed: use at most %d", name, len(text), maxText)
			}
			if *field(s), err = c.parse(strings.ToLower(strings.TrimSpace(text))); err != nil {
				return fmt.Errorf("%s: %q is not allowed: %w", name, text, err)
			}
			return nil
		},
		assign: func(to, from *Settings) { *field(to) = *field(from) },
		equal:  func(a, b *Settings) bool { return *field(a) == *field(b) },
		alter:  func(s *Settings) { *field(s) = c.other(*field(s)) },
	}
}

// Format returns the key's value in s, as text that reads back the same.
func (k Key) Format(s *Settings) string { return k.format(s) }

// Keys returns every key, feature by feature.
func Keys() []Key { return slices.Clone(table[:]) }

// LookupKey finds a key by its name as people type it. The error for an unknown
// one suggests the nearest.
func LookupKey(name string) (Key, error) {
	row, err := findRow(name)
	if err != nil {
		return Key{}, err
	}
	return table[row], nil
}

var rows, keyNames, groupRows = func() (rows map[string]int, names []string, group uint64) {
	rows = make(map[string]int)
	for i, k := range table {
		rows[k.Name], names = i, append(names, k.Name)
		if k.Group {
			group |= 1 << i
		}
	}
	return rows, names, group
}()

func findRow(name string) (int, error) {
	clean := check.Fold(name)
	if row, ok := rows[clean]; ok {
		return row, nil
	}
	nearest := Feature(clean).Key()
	if _, ok := rows[nearest]; !ok {
		nearest = check.Nearest(clean, keyNames)
	}
	return 0, fmt.Errorf("unknown key %.128q: did you mean %q?", name, nearest)
}
