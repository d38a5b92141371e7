// Package document reads and writes the settings document, which is the same
// in a file, in etcd and in Redis.
package document

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

const (
	maxName     = check.MaxName
	maxProblems = 20
)

// Parse reads a YAML or JSON document. Its error has a line for each problem,
// which begins with origin and, unless the syntax is wrong, the line's number.
func Parse(origin string, data []byte) (config.Document, error) {
	root, err := decode(data)
	if err == nil {
		err = checkItems(root)
	}
	if err != nil {
		return config.Document{}, unreadable(origin, err)
	}
	r := reader{origin: origin, parsed: make(map[[2]string]config.Values)}
	doc := r.document(root)
	if len(r.problems) > 0 {
		return config.Document{}, errors.Join(r.problems...)
	}
	return doc, nil
}

// unreadable puts origin before an error of decode.
func unreadable(origin string, err error) error {
	if _, ok := errors.AsType[lineError](err); ok {
		return fmt.Errorf("%s:%w", origin, err)
	}
	return fmt.Errorf("%s: %w", origin, err)
}

// reader walks one document and collects its problems.
type reader struct {
	origin   string
	problems []error
	steps    int
	gaveUp   bool
	// parsed has each key and text that has been read. Aliases can repeat one a
	// million times, and sections then share its memory.
	parsed map[[2]string]config.Values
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
	if len(entries) > maxSections {
		r.complain(entries[maxSections].key, "commands", fmt.Errorf("%d names are too many: use at most %d", len(entries), maxSections))
		return nil
	}
	sections := make(map[string]config.Values, len(entries))
	for _, e := range entries {
		err := CheckName(e.name)
		if e.key.Style == 0 && strings.HasPrefix(e.name, "/*") {
			err = fmt.Errorf("%q would be read as one name: begin a comment with #", e.name)
		}
		if err != nil {
			r.complain(e.key, "commands", err)
			continue
		}
		values := r.section(e.value, e.name)
		if values.Len() > 0 {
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
func (r *reader) section(n *yaml.Node, path string) config.Values {
	var parts []config.Values
	type place struct{ rank, line int }
	given := make(map[string]place)
	add := func(name string, rank int, e entry) {
		first, again := given[name]
		switch {
		case !again:
			given[name] = place{rank, e.key.Line}
			value, err := r.value(name, e.value)
			if err != nil {
				r.complain(e.key, path, err)
			}
			parts = append(parts, value)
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
	return config.JoinValues(parts)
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

// wholeNumber matches 4.0, which is how some encoders write 4. It does not match
// 4.000, which may mean 4,000.
var wholeNumber = regexp.MustCompile(`^\d+\.0$`)

// value reads one key's value.
func (r *reader) value(name string, n *yaml.Node) (config.Values, error) {
	if n.Kind != yaml.ScalarNode || isBlank(n) || features[name] {
		return config.Values{}, notAValue(name, n)
	}
	text := n.Value
	if n.Tag == "!!float" && wholeNumber.MatchString(text) {
		text = strings.TrimSuffix(text, ".0")
	}
	if value, ok := r.parsed[[2]string{name, text}]; ok {
		return value, nil
	}
	value, err := config.Values{}.With(name, text)
	if err == nil {
		r.parsed[[2]string{name, text}] = value
	}
	return value, err
}

// notAValue says why n cannot be the value of name.
func notAValue(name string, n *yaml.Node) error {
	_, err := config.LookupKey(name)
	switch {
	case features[name] && (n.Tag == "!!bool" || n.Value == "on" || n.Value == "off"):
		return fmt.Errorf("%s takes keys: to switch it, write %[1]s.enabled", name)
	case features[name]:
		return fmt.Errorf("%s: %w", name, notMapping(n))
	case err != nil && !strings.Contains(name, "."):
		return fmt.Errorf("unknown feature %q: did you mean %q?", name, check.Nearest(name, featureNames))
	case err != nil:
		return err
	case isBlank(n):
		return fmt.Errorf("%s has no value: give one, or remove the key", name)
	}
	return fmt.Errorf("%s takes one value, not a list or further keys", name)
}

func givenTwice(name string, firstLine int) error {
	return fmt.Errorf("%q is given twice, first on line %d: keep one", name, firstLine)
}
