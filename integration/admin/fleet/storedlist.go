package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	listFormat  = 1
	maxListSize = 512 << 10 // in bytes
)

// storedList is the list of changes that a store keeps beside the document. It lets a
// stored change be undone from anywhere, after every process has been replaced.
type storedList struct {
	Format  int               `json:"format"`
	Dropped time.Time         `json:"dropped,omitzero"` // of the latest change that there was no room for
	Changes []adminapi.Change `json:"changes"`          // oldest first
	// Unwatched means that the latest change for which processes were asked reached none of them.
	Unwatched bool `json:"unwatched,omitempty"`
}

func parseList(text []byte) (list storedList, _ error) {
	if len(text) == 0 {
		return list, nil
	}
	if err := json.Unmarshal(text, &list); err != nil {
		return storedList{}, fmt.Errorf("the list of changes beside the document is broken (%w): delete it", err)
	}
	if list.Format != listFormat {
		return storedList{}, fmt.Errorf("the list of changes has format %d, and this version reads %d: upgrade", list.Format, listFormat)
	}
	return list, nil
}

// place is where a document has one value.
type place struct{ section, key string }

// standing returns the edits that an undo of each change would take back, by its ID:
// those that doc still has, and that no later change has touched. A change that has lost
// every value that it set has none.
func (l storedList) standing(doc config.Document) map[string][]adminapi.Edit {
	taken, all := make(map[place]bool), make(map[string][]adminapi.Edit)
	sets := func(e adminapi.Edit) bool { return e.To != "" }
	for _, c := range slices.Backward(l.Changes) {
		left := slices.DeleteFunc(slices.Clone(c.Stored), func(e adminapi.Edit) bool {
			return taken[place{e.Scope.Name, e.Key}] || storedValue(doc, e.Scope.Name, e.Key) != e.To
		})
		if c.Undone != nil || !slices.ContainsFunc(left, sets) && slices.ContainsFunc(c.Stored, sets) {
			left = nil
		}
		all[c.ID] = left
		for _, e := range c.Stored {
			if c.Undone == nil && e.From != e.To {
				taken[place{e.Scope.Name, e.Key}] = true
			}
		}
	}
	return all
}

// with returns the list with c in it. An undo that the list knows of is never forgotten.
func (l storedList) with(c adminapi.Change) storedList {
	c.Title, c.Report, c.Problem = "", nil, ""
	l.Format, l.Changes = listFormat, slices.Clone(l.Changes)
	if c.InStore && c.Has(adminapi.Arrived, adminapi.Hidden, adminapi.Missed) {
		l.Unwatched = !c.Has(adminapi.Arrived, adminapi.Hidden)
	}
	if i := slices.IndexFunc(l.Changes, func(other adminapi.Change) bool { return other.ID == c.ID }); i < 0 {
		l.Changes = append(l.Changes, c)
	} else if l.Changes[i].Undone == nil || c.Undone != nil {
		l.Changes[i] = c
	}
	return l
}

// encode drops the oldest changes that there is no room for, those still in doc last.
func (l storedList) encode(doc config.Document) ([]byte, error) {
	standing := l.standing(doc)
	for {
		text, err := json.Marshal(l)
		ended := slices.IndexFunc(l.Changes[:len(l.Changes)-1], func(c adminapi.Change) bool { return len(standing[c.ID]) == 0 })
		tooMany := len(l.Changes) > adminapi.MaxChanges || ended >= 0 && ended < len(l.Changes)-adminapi.KeptChanges
		if err != nil || len(l.Changes) == 1 || len(text) <= maxListSize && !tooMany {
			return text, err
		}
		drop := max(ended, 0)
		if at := l.Changes[drop].Time; at.After(l.Dropped) {
			l.Dropped = at
		}
		l.Changes = slices.Delete(l.Changes, drop, drop+1)
	}
}

// readStored gives the journal the store's changes, as they now stand.
func (f *Fleet) readStored(ctx context.Context) (storedList, error) {
	ctx, cancel := context.WithTimeout(ctx, f.storeWait())
	defer cancel()
	list, err := f.readList(ctx)
	if err != nil {
		return list, err
	}
	doc, err := f.config.Editor.Get(ctx)
	if err != nil {
		return storedList{}, f.storeProblem(err)
	}
	standing := list.standing(doc)
	for _, c := range list.Changes {
		if c.InStore = len(standing[c.ID]) > 0; !c.InStore && c.Undone == nil {
			c.Processes = slices.Clone(c.Processes)
			(&share{results: c.Processes}).turn(adminapi.Replaced, "", slices.Concat(holding, []adminapi.Fate{adminapi.Missed, adminapi.Absent})...)
		}
		f.journal.noteStored(c)
	}
	return list, nil
}

// SeemsWatched reports whether the Editor's document looks like one that processes watch.
// It does not if nothing was ever stored there, or if the latest change for which
// processes were asked reached none of them.
func (f *Fleet) SeemsWatched(ctx context.Context) (bool, error) {
	if f.config.Editor == nil {
		return false, nil
	}
	doc, err := f.config.Editor.Get(ctx)
	if err != nil {
		return false, err
	}
	list, _ := f.readList(ctx) // without the list, the document decides
	return !list.Unwatched && len(list.Changes)+doc.Defaults.Len()+len(doc.Commands) > 0, nil
}

// readList also has the changes that this fleet could not put into the store's list.
func (f *Fleet) readList(ctx context.Context) (storedList, error) {
	text, err := f.config.Editor.Changes(ctx)
	if err != nil {
		return storedList{}, f.storeProblem(err)
	}
	list, err := parseList(text)
	for _, c := range f.journal.unlisted() {
		list = list.with(c)
		list.Changes[slices.IndexFunc(list.Changes, func(other adminapi.Change) bool { return other.ID == c.ID })].Problem = c.Problem
	}
	return list, f.storeProblem(err)
}

// unlisted returns the stored changes that the store's list lacks, oldest first.
func (j *journal) unlisted() (all []adminapi.Change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range slices.Backward(j.newestFirst()) {
		if e.change.Problem != "" && e.shares == nil {
			all = append(all, e.change)
		}
	}
	return all
}

// record puts c into the store's list and the journal, and returns it concluded. The
// change stands even if the list cannot be written.
func (f *Fleet) record(ctx context.Context, c adminapi.Change, doc config.Document) adminapi.Change {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.Problem = ""
	err := f.config.Editor.UpdateChanges(ctx, func(text []byte) ([]byte, error) {
		list, err := parseList(text)
		if err != nil {
			return nil, err
		}
		return list.with(c).encode(doc)
	})
	if err != nil {
		c.Problem = errorText(err)
	}
	f.journal.noteStored(c)
	c.Processes = slices.Clone(c.Processes)
	c.Conclude()
	return c
}
