package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// Apply replaces all that a source said before. It is how config/fileconfig and
// config/etcdconfig feed the registry. It fails, changing nothing, only if some
// Spec.Settings gives a value that is not allowed over the new defaults; the
// source then reports that through [Registry.Reject].
func (r *Registry) Apply(source config.Source, doc config.Document) error {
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
		r.update(func() { missing = r.tryApply(source, doc, &runs) })
		if len(missing) == 0 {
			return nil
		}
		for _, e := range missing {
			code, err := e.reg.assigned(runs.base, e.settingsFunc)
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
func (r *Registry) tryApply(source config.Source, doc config.Document, runs *codeRuns) (missing []*entry) {
	next := r.registryLevels
	next.documents[source] = doc
	if base := next.base(); base != runs.base {
		runs.base = base
		clear(runs.results)
	}
	if runs.base != r.base() {
		for s := range (scope{reg: r}).family() {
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
	r.registryLevels = next
	r.publishAll()
	return nil
}

// Reject raises SettingsRejected for a source that could not be read.
func (r *Registry) Reject(err error) { r.announceRejection("", err) }

// update runs change under the lock, then delivers the events that it queued.
func (r *Registry) update(change func()) {
	defer r.bus.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// refuse announces and returns the error of an update.
func (r *Registry) refuse(name string, err error) error {
	if !errors.Is(err, ErrUnknownName) {
		err = fmt.Errorf("command %.256q: %w", name, err)
	}
	if e := r.lookup(name); e != nil {
		e.count(events.SettingsRejected)
	} else if name != everyCommand {
		name = ""
	}
	r.announceRejection(name, err)
	return err
}

func (r *Registry) announceRejection(name string, err error) {
	r.rejections.Add(1)
	if r.bus.Wants(events.SettingsRejected) {
		r.bus.Publish(context.Background(), events.Event{Kind: events.SettingsRejected, Command: name, Time: time.Now(), Err: err})
	}
}

// SettingsRejections returns how many updates and documents have been refused.
func (r *Registry) SettingsRejections() uint64 { return r.rejections.Load() }
