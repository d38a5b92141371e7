// Package settingsdoc reads and writes the settings document, which is the same
// in a file and in etcd.
package settingsdoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

// MaxSize is the size of the largest document, in bytes.
const MaxSize = 4 << 20

const (
	maxName     = 256 // as for a command's name
	maxProblems = 20
)

// Parse reads a YAML or JSON document. Its error has a line for each problem,
// which begins with origin and the line's number.
func Parse(origin string, data []byte) (config.Document, error) {
	root, err := decode(data)
	if err != nil {
		text := strings.TrimPrefix(err.Error(), "yaml: ")
		if rest, ok := strings.CutPrefix(text, "line "); ok {
			return config.Document{}, fmt.Errorf("%s:%.300s", origin, rest)
		}
		return config.Document{}, fmt.Errorf("%s: %.300s", origin, text)
	}
	r := reader{origin: origin}
	doc := r.document(root)
	if len(r.problems) > 0 {
		return config.Document{}, errors.Join(r.problems...)
	}
	return doc, nil
}

// decode returns the one YAML document in data, or nil if it has only comments.
func decode(data []byte) (root *yaml.Node, _ error) {
	switch {
	case len(data) > MaxSize:
		return nil, fmt.Errorf("larger than %d MiB", MaxSize>>20)
	case len(bytes.Trim(data, " \t\r\n\ufeff")) == 0:
		// A failed write leaves this, so it cannot also mean "remove every setting".
		return nil, errors.New("it is empty: to give no settings, write {} or a comment")
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isBlank(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document begins here: keep one", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// reader walks one document and collects its problems.
type reader struct {
	origin   string
	problems []error
	steps    int
	gaveUp   bool
}

// complain records a problem at n. path names the section, if there is one.
func (r *reader) complain(n *yaml.Node, path string, err error) {
	switch {
	case r.gaveUp:
	case len(r.problems) == maxProblems:
		r.problems, r.gaveUp = append(r.problems, fmt.Errorf("%s: too many problems: the rest is not checked", r.origin)), true
	case path == "":
		r.problems = append(r.problems, fmt.Errorf("%s:%d: %w", r.origin, n.Line, err))
	default:
		r.problems = append(r.problems, fmt.Errorf("%s:%d: %s: %w", r.origin, n.Line, path, err))
	}
}

func (r *reader) document(root *yaml.Node) (doc config.Document) {
	for _, e := range r.entries(root, "", fold) {
		switch {
		case e.name == "defaults":
			doc.Defaults = r.section(e.value, "defaults")
		case e.name == "commands":
			doc.Commands = r.commands(e.value)
		case !strings.HasPrefix(e.name, "x_"):
			r.complain(e.key, "", fmt.Errorf(`unknown section %q: use "defaults" or "commands", or begin its name with "x-" if it only holds anchors`, e.key.Value))
		}
	}
	return doc
}

func (r *reader) commands(n *yaml.Node) map[string]config.Values {
	entries := r.entries(n, "commands", strings.TrimSpace)
	sections := make(map[string]config.Values, len(entries))
	for _, e := range entries {
		if err := CheckName(e.name); err != nil {
			r.complain(e.key, "commands", err)
		} else if values := r.section(e.value, e.name); values.Len() > 0 {
			sections[e.name] = values
		}
	}
	return sections
}

// CheckName refuses a name that no command or group can have.
func CheckName(name string) error {
	switch {
	case name == "*":
		return errors.New(`"*" is not a command: put what applies to all under "defaults"`)
	case name == "" || len(name) > maxName || name != strings.TrimSpace(name) ||
		name != strings.ToValidUTF8(name, "") || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%.64q is not a command's name: use 1 to %d bytes of printable text, with no spaces around it", name, maxName)
	}
	return nil
}

// section reads the settings of one command, or the defaults.
func (r *reader) section(n *yaml.Node, path string) (values config.Values) {
	type place struct{ rank, line int }
	given := make(map[string]place)
	add := func(name string, rank int, e entry) {
		first, again := given[name]
		switch {
		case !again:
			given[name] = place{rank, e.key.Line}
			var err error
			if values, err = with(values, name, e.value); err != nil {
				r.complain(e.key, path, err)
			}
		case first.rank == rank:
			r.complain(e.key, path, givenTwice(name, first.line))
		}
	}
	for _, e := range r.entries(n, path, fold) {
		if !features[e.name] || e.value.Kind != yaml.MappingNode && !isBlank(e.value) {
			add(e.name, e.rank, e)
			continue
		}
		for _, inner := range r.entries(e.value, path+": "+e.name, fold) {
			add(e.name+"."+inner.name, e.rank, inner)
		}
	}
	return values
}

// features has the first part of every key.
var features, featureNames = func() (set map[string]bool, names []string) {
	set = make(map[string]bool)
	for _, k := range config.Keys() {
		if name, _, _ := strings.Cut(k.Name, "."); !set[name] {
			set[name], names = true, append(names, name)
		}
	}
	return set, names
}()

func with(values config.Values, name string, value *yaml.Node) (config.Values, error) {
	if value.Kind == yaml.ScalarNode && !isBlank(value) {
		return values.With(name, value.Value)
	}
	switch _, err := config.LookupKey(name); {
	case features[name]:
		return values, fmt.Errorf("%s: %w", name, notMapping(value))
	case err != nil && !strings.Contains(name, "."):
		return values, fmt.Errorf("unknown feature %q: did you mean %q?", name, check.Nearest(name, featureNames))
	case err != nil:
		return values, err
	case isBlank(value):
		return values, fmt.Errorf("%s has no value: give one, or remove the key", name)
	}
	return values, fmt.Errorf("%s takes one value, not a list or further keys", name)
}

// fold makes the spellings of a key equal.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

func givenTwice(name string, firstLine int) error {
	return fmt.Errorf("%q is given twice, first on line %d: keep one", name, firstLine)
}
