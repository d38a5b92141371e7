package admin

import (
	"cmp"
	"context"
	"math"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/ops/adminapi"
)

const (
	feedLength = 200
	// maxFolded is how many names a change to many commands remembers. Beyond
	// that it is listed for every name.
	maxFolded = 32
)

// feed keeps the latest state changes. Circuits and settings have a list each,
// oldest first, so that an outage cannot push out the change that caused it.
type feed struct {
	mu                 sync.Mutex
	circuits, settings []feedItem
	added              uint64
}

type feedItem struct {
	adminapi.Event
	kind   events.Kind
	order  uint64
	others []string // the commands folded into it
}

func (f *feed) add(_ context.Context, e events.Event) {
	item := feedItem{Event: toWire(e), kind: e.Kind}
	f.mu.Lock()
	defer f.mu.Unlock()
	list, folded := &f.circuits, false
	switch e.Kind {
	case events.CircuitOpened, events.CircuitClosed:
		folded = f.foldProbe(&item)
	case events.SettingsChanged, events.SettingsRejected:
		list, folded = &f.settings, f.foldSameChange(&item)
	}
	if folded {
		return
	}
	f.added++
	item.order = f.added
	if len(*list) == feedLength {
		*list = slices.Delete(*list, 0, 1)
	}
	*list = append(*list, item)
}

// foldProbe keeps a half-open state only while it lasts, and counts a return from
// it to open as a repeat of the first opening.
func (f *feed) foldProbe(item *feedItem) bool {
	before := func(i int) int {
		for i--; i >= 0 && (f.circuits[i].Command != item.Command || f.circuits[i].Partition != item.Partition); i-- {
		}
		return i
	}
	probe := before(len(f.circuits))
	if probe < 0 || f.circuits[probe].kind != events.CircuitHalfOpened {
		return false
	}
	opening := before(probe)
	f.circuits = slices.Delete(f.circuits, probe, probe+1)
	if item.kind != events.CircuitOpened || opening < 0 || f.circuits[opening].kind != events.CircuitOpened {
		return false
	}
	f.circuits[opening].Repeats++
	return true
}

// foldSameChange makes one item of an update that reached several commands.
func (f *feed) foldSameChange(item *feedItem) bool {
	if len(f.settings) == 0 || item.kind != events.SettingsChanged {
		return false
	}
	last := &f.settings[len(f.settings)-1]
	sameEffect := func(a, b adminapi.Change) bool { return a.Key == b.Key && a.To == b.To }
	if item.Time.Sub(last.Time) > time.Second || !slices.EqualFunc(last.Changes, item.Changes, sameEffect) {
		return false
	}
	if last.Repeats++; len(last.others) < maxFolded {
		last.others = append(last.others, item.Command)
	}
	return true
}

// latest returns the items about s, newest first.
func (f *feed) latest(s subject, limit int) []adminapi.Event {
	f.mu.Lock()
	items := slices.Concat(f.circuits, f.settings)
	f.mu.Unlock()
	slices.SortFunc(items, func(a, b feedItem) int { return cmp.Compare(b.order, a.order) })
	latest := []adminapi.Event{}
	for _, item := range items {
		reached := func(name string) bool { return s.concerns(item.kind, name) }
		wide := item.kind == events.SettingsChanged && item.Repeats > len(item.others)
		if len(latest) < limit && (wide || reached(item.Command) || slices.ContainsFunc(item.others, reached)) {
			latest = append(latest, item.Event)
		}
	}
	return latest
}

func (h *handler) latestChanges(query url.Values) (adminapi.Feed, error) {
	limit, err := countParam(query, "limit", math.MaxInt)
	if err != nil {
		return adminapi.Feed{}, err
	}
	s, err := h.subject(query.Get("name"))
	if err != nil {
		return adminapi.Feed{}, err
	}
	return adminapi.Feed{Events: h.feed.latest(s, limit)}, nil
}
