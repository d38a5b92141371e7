// Package settingsdoc reads and writes the settings document, which is the same
// in a file and in etcd.
package settingsdoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/setting"
)

// MaxSize is the size of the largest document, in bytes.
const MaxSize = 4 << 20

const (
	maxName     = check.MaxName
	maxProblems = 20
)

// Parse reads a YAML or JSON document. Its error has a line for each problem,
// which begins with origin and the line's number.
func Parse(origin string, data []byte) (config.Document, error) {
	root, err := decode(data)
	if err != nil {
		return config.Document{}, unreadable(origin, err)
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

// advice has the usual causes of the library's least telling complaints.
var advice = map[string]string{
	"found character that cannot start any token":    "indent with spaces, not tabs, and quote text that begins with `, @ or %",
	"mapping values are not allowed in this context": "check the indentation, and begin a comment with #",
	"found unknown escape character":                 `write \\ for a backslash`,
	"found invalid Unicode character escape code":    `write the character itself, not a pair of \u escapes`,
	"could not find expected ':'":                    `write "key: value", with a plain space after the colon`,
	"did not find expected key":                      "check the indentation",
}

func unreadable(origin string, err error) error {
	text := fmt.Sprintf("%.300s", strings.TrimPrefix(err.Error(), "yaml: "))
	if e, ok := errors.AsType[*yaml.LoadError](err); ok {
		// A quote or bracket that was left open is noticed only further down.
		if from := e.ContextMark.Line; from > 0 && from < e.Mark.Line {
			text += fmt.Sprintf(" (%s that begins on line %d)", e.ContextMsg, from)
		}
		if cause, known := advice[e.Message]; known {
			text += ": " + cause
		}
	}
	if rest, ok := strings.CutPrefix(text, "line "); ok {
		return fmt.Errorf("%s:%s", origin, rest)
	}
	return fmt.Errorf("%s: %s", origin, text)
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
	for _, e := range r.entries(root, "", check.Fold) {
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
		} else if e.key.Style == 0 && strings.HasPrefix(e.name, "/*") {
			r.complain(e.key, "commands", fmt.Errorf("%q would be read as one name: begin a comment with #", e.name))
		} else if values := r.section(e.value, e.name); values.Len() > 0 {
			sections[e.name] = values
		}
	}
	return sections
}

// CheckName refuses a name that no command or group can have.
func CheckName(name string) error {
	if name == "*" {
		return errors.New(`"*" is not a command: put what applies to all under "defaults"`)
	}
	return check.Name("a command's name", name)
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
	for _, e := range r.entries(n, path, check.Fold) {
		if !features[e.name] || e.value.Kind != yaml.MappingNode && !isBlank(e.value) {
			add(e.name, e.rank, e)
			continue
		}
		for _, inner := range r.entries(e.value, path+": "+e.name, check.Fold) {
			add(e.name+"."+inner.name, e.rank, inner)
		}
	}
	return values
}

// features has the first part of every key.
var features, featureNames = func() (set map[string]bool, names []string) {
	set = make(map[string]bool)
	for _, k := range setting.Keys() {
		if name, _, _ := strings.Cut(k.Name, "."); !set[name] {
			set[name], names = true, append(names, name)
		}
	}
	return set, names
}()

var wholeNumber = regexp.MustCompile(`^(\d+)\.0$`)

func with(values config.Values, name string, value *yaml.Node) (config.Values, error) {
	if value.Kind == yaml.ScalarNode && !isBlank(value) && !features[name] {
		if value.Tag == "!!float" { // some encoders write 4 as 4.0; 4.000 may mean 4,000, and is no count
			return setting.With(values, name, wholeNumber.ReplaceAllString(value.Value, "$1"))
		}
		return setting.With(values, name, value.Value)
	}
	switch _, err := setting.Lookup(name); {
	case features[name] && (value.Tag == "!!bool" || value.Value == "on" || value.Value == "off"):
		return values, fmt.Errorf("%s takes keys: to switch it, write %[1]s.enabled", name)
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

func givenTwice(name string, firstLine int) error {
	return fmt.Errorf("%q is given twice, first on line %d: keep one", name, firstLine)
}
