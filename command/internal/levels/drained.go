package levels

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

// IsDrained reports whether a value of endpoints.drained has name.
func IsDrained(list, name string) bool {
	for drained := range drainedIn(list) {
		if strings.EqualFold(drained, name) {
			return true
		}
	}
	return false
}

func drainedIn(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' })
}

// checkDrained refuses an edit that drains an endpoint which nothing in its scope
// has, since that would do nothing. The tree's lock is held.
func (ed edit) checkDrained() error {
	var wanted config.Settings
	ed.set.ApplyTo(&wanted)
	if wanted.Endpoints.Drained == "" {
		return nil
	}
	var known []string
	for s := range ed.scope.family() {
		if s.entry != nil {
			known = append(known, s.entry.member.Endpoints()...)
		}
	}
	stack := ed.scope.stack()
	already := stack.resolve().Endpoints.Drained
	for name := range drainedIn(wanted.Endpoints.Drained) {
		switch {
		case IsDrained(already, name), slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }):
		case len(known) == 0:
			return fmt.Errorf("endpoints.drained names %.64q, but there are no endpoints here", name)
		default:
			return fmt.Errorf("endpoints.drained names %.64q, which is no endpoint here: did you mean %q?", name, check.Nearest(name, known))
		}
	}
	return nil
}
