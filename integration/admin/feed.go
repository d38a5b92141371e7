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
	"github.com/resilient/resilient/internal/ops/catalog"
)

const (
	feedLength = 200
	// maxFolded is how many names a change to many commands remembers. Beyond
	// that it is listed for every name.
	maxFolded = 32
)

// feed keeps the latest state changes. Each topic has its own list, oldest
// first, so that an outage cannot push out the change that caused it.
type feed struct {
	mu     sync.Mutex
	topics [catalog.NumTopics][]feedItem
	added  uint64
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
	list, folded := &f.topics[catalog.Kinds[e.Kind].Topic], false
	switch e.Kind {
	case events.CircuitOpened, events.CircuitClosed:
		folded = foldProbe(list, &item)
	case events.SettingsChanged:
		folded = foldSameChange(*list, &item)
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

// foldProbe removes the half-open state that item ends. If that probe failed, it
// counts item as a repeat of the first opening, and reports that it did.
func foldProbe(list *[]feedItem, item *feedItem) bool {
	items := *list
	probe := lastOfCircuit(items, item)
	if probe < 0 || items[probe].kind != events.CircuitHalfOpened {
		return false
	}
	opening := lastOfCircuit(items[:probe], item)
	*list = slices.Delete(items, probe, probe+1)
	if item.kind != events.CircuitOpened || opening < 0 || items[opening].kind != events.CircuitOpened {
		return false
	}
	items[opening].Repeats++
	return true
}

// lastOfCircuit returns the index of the last of items that is about the same
// circuit as item, or -1.
func lastOfCircuit(items []feedItem, item *feedItem) int {
	for i := len(items) - 1; i >= 0; i-- {
		if items[i].Command == item.Command && items[i].Partition == item.Partition {
			return i
		}
	}
	return -1
}

// foldSameChange makes one item of an update that reached several commands.
func foldSameChange(list []feedItem, item *feedItem) bool {
	if len(list) == 0 {
		return false
	}
	last := &list[len(list)-1]
	sameEffect := func(a, b adminapi.Change) bool { return a.Key == b.Key && a.To == b.To }
	if item.Time.Sub(last.Time) > time.Second || !slices.EqualFunc(last.Changes, item.Changes, sameEffect) {
		return false
	}
	last.Repeats++
	if len(last.others) < maxFolded {
		last.others = append(last.others, item.Command)
	}
	return true
}

// latest returns the items about s, newest first.
func (f *feed) latest(s subject, limit int) []adminapi.Event {
	f.mu.Lock()
	items := slices.Concat(f.topics[:]...)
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
