package document

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// entry is one key of a mapping, with its aliases followed.
type entry struct {
	name       string
	key, value *yaml.Node
	// rank tells apart the mappings that << merged: the lesser wins.
	rank int
}

// entries returns a mapping's own entries, then those that it merges and does
// not replace. Keys are the same if spell makes them so. The library's decoding
// into maps would lose line numbers, and takes quadratic time over many keys.
func (r *reader) entries(n *yaml.Node, path string, spell func(string) string) []entry {
	if n == nil || isBlank(n) || r.gaveUp {
		return nil
	}
	m := merger{reader: r, path: path, spell: spell}
	m.all, m.index = make([]entry, 0, len(n.Content)/2), make(map[string]int, len(n.Content)/2)
	m.add(n, 0)
	return m.all
}

type merger struct {
	*reader
	path  string
	spell func(string) string
	all   []entry
	index map[string]int // of each name in all
	ranks int
}

func (m *merger) add(n *yaml.Node, depth int) {
	m.spend(n, depth)
	if m.gaveUp {
		return
	}
	if n.Kind != yaml.MappingNode {
		m.complain(n, m.path, notMapping(n))
		return
	}
	m.ranks++
	var merged []*yaml.Node
	for i := 0; i < len(n.Content) && !m.gaveUp; i += 2 {
		key, value := follow(n.Content[i]), follow(n.Content[i+1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			m.spend(value, depth)
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode || len(key.Value) > maxName:
			m.complain(key, m.path, fmt.Errorf("a key must be plain text of at most %d bytes", maxName))
		default:
			m.put(entry{name: m.spell(key.Value), key: key, value: value, rank: m.ranks})
		}
	}
	for _, other := range merged {
		m.add(follow(other), depth+1)
	}
}

// spend counts a visit to n, and gives up once there have been too many.
func (m *merger) spend(n *yaml.Node, depth int) {
	m.steps += 1 + len(n.Content)/2
	if m.steps > maxSteps || depth > maxMerges {
		m.complain(n, m.path, errors.New("aliases expand too far, or refer to themselves: use fewer"))
		m.gaveUp = true
	}
}

func (m *merger) put(e entry) {
	switch i, again := m.index[e.name]; {
	case !again:
		m.index[e.name], m.all = len(m.all), append(m.all, e)
	case m.all[i].rank == e.rank:
		m.complain(e.key, m.path, givenTwice(e.name, m.all[i].key.Line))
	}
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// isBlank reports whether n is null or an empty list: some encoders write an
// empty section as either.
func isBlank(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Tag == "!!null" || n.Kind == yaml.SequenceNode && len(n.Content) == 0
}

func notMapping(n *yaml.Node) error {
	if n.Kind == yaml.SequenceNode {
		return errors.New(`found a list: write "key: value" lines, with no "-" before them`)
	}
	return fmt.Errorf(`found the text %.64q: write "key: value" lines, with a plain space after the colon`, n.Value)
}
