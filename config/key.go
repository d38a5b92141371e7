package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/resilient/resilient/internal/check"
)

// These bound a value given as text. A list has room for the longest names, but
// aliases may repeat it in each section of a document.
const (
	maxText = 128
	maxList = 4 * check.MaxName
)

// Key describes one setting. Get it from [Keys] or [LookupKey].
type Key struct {
	Name    string   // such as "retry.max_attempts"
	Type    Type     // the kind of value that it takes
	Choices []string // for TypeChoice; do not modify
	Auto    bool     // it takes the word "auto" as well as a value of its Type
	Shared  bool     // it is the same for all commands of a group
	Help    string   // what it means, in a sentence or two

	row    int // in the table
	format func(*Settings) string
	parse  func(*Settings, string) error
	equal  func(a, b *Settings) bool
	alter  func(*Settings)
	// read returns a function that assigns the value that the key has now.
	read func(*Settings) func(*Settings)
}

// key makes a row of the table.
func key[T comparable](name string, c codec[T], field func(*Settings) *T, help string) Key {
	return Key{
		Name: name, Type: c.kind, Choices: c.choices, Auto: c.auto, Help: help,
		Shared: slices.ContainsFunc(shared, func(prefix string) bool { return strings.HasPrefix(name, prefix) }),
		format: func(s *Settings) string { return c.format(*field(s)) },
		parse: func(s *Settings, text string) error {
			most := cmp.Or(c.longest, maxText)
			if len(text) > most {
				return fmt.Errorf("%s: a value of %d bytes is not allowed: use at most %d", name, len(text), most)
			}
			v, err := c.parse(strings.ToLower(strings.TrimSpace(text)))
			if err != nil {
				return fmt.Errorf("%s: %.128q is not allowed: %w", name, text, err)
			}
			*field(s) = v
			return nil
		},
		equal: func(a, b *Settings) bool { return *field(a) == *field(b) },
		alter: func(s *Settings) { *field(s) = c.other(*field(s)) },
		read: func(from *Settings) func(*Settings) {
			v := *field(from)
			return func(to *Settings) { *field(to) = v }
		},
	}
}

// Format returns the key's value in s, as text that reads back the same.
func (k *Key) Format(s *Settings) string { return k.format(s) }

// Equal reports whether the key has the same value in a and b.
func (k *Key) Equal(a, b *Settings) bool { return k.equal(a, b) }

var keys, keysByName, keyNames = func() (all []*Key, byName map[string]*Key, names []string) {
	byName = make(map[string]*Key)
	for row, k := range table {
		k.row = row
		all, names, byName[k.Name] = append(all, &k), append(names, k.Name), &k
	}
	return all, byName, names
}()

// Keys returns every key, feature by feature. The keys must not be modified.
func Keys() []*Key { return slices.Clone(keys) }

// LookupKey finds a key by its name as people type it. The error for an unknown
// one suggests the nearest.
func LookupKey(name string) (*Key, error) {
	clean := check.Fold(name)
	if k, ok := keysByName[clean]; ok {
		return k, nil
	}
	nearest := Feature(clean).Key()
	if keysByName[nearest] == nil {
		nearest = check.Nearest(clean, keyNames)
	}
	return nil, fmt.Errorf("unknown key %.128q: did you mean %q?", name, nearest)
}
