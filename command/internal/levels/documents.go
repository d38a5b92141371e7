package levels

import (
	"fmt"
	"maps"

	"github.com/resilient/resilient/config"
)

// Apply replaces all that a source said before, or fails and changes nothing.
func (t *Tree) Apply(source config.Source, doc config.Document) error {
	if int(source) >= len(sourceLevels) {
		return fmt.Errorf("source %d is unknown: use one of the constants of config.Source", source)
	}
	doc.Commands = maps.Clone(doc.Commands)
	// New defaults mean that each Spec.Settings must run again, which it may not do
	// under the lock. Commands and other documents can arrive meanwhile, so repeat
	// until no function is left to run.
	runs := codeRuns{results: make(map[*entry]config.Values)}
	for {
		var missing []*entry
		t.update(func() { missing = t.tryApply(source, doc, &runs) })
		if len(missing) == 0 {
			return nil
		}
		for _, e := range missing {
			code, err := e.tree.assigned(runs.base, e.settingsFunc)
			if err != nil {
				return fmt.Errorf("command %q: Spec.Settings over the new defaults: %w", e.name, err)
			}
			runs.results[e] = code
		}
	}
}

// codeRuns has what the Spec.Settings of some commands assign when run over base.
type codeRuns struct {
	base    config.Settings
	results map[*entry]config.Values
}

// tryApply puts doc in force, or returns the commands whose Spec.Settings must
// first be run over runs.base. The lock is held.
func (t *Tree) tryApply(source config.Source, doc config.Document, runs *codeRuns) (missing []*entry) {
	next := t.common
	next.documents[source] = doc
	if base := next.base(); base != runs.base {
		runs.base = base
		clear(runs.results)
	}
	if runs.base != t.base() {
		for s := range (scope{tree: t}).family() {
			if _, ran := runs.results[s.entry]; !ran && s.entry != nil && s.entry.settingsFunc != nil {
				missing = append(missing, s.entry)
			}
		}
	}
	if len(missing) > 0 {
		return missing
	}
	for e, code := range runs.results {
		e.code = code
	}
	t.common = next
	t.publishAll()
	return nil
}

// Document returns a copy of what a source last applied.
func (t *Tree) Document(source config.Source) (doc config.Document) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if int(source) < len(t.documents) {
		doc = t.documents[source]
	}
	doc.Commands = maps.Clone(doc.Commands)
	return doc
}
