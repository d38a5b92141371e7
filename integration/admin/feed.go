package admin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

const feedLength = 200

// feed keeps the latest state changes. Each topic has its own list, so that an
// outage cannot push out the change that caused it.
type feed struct {
	mu     sync.Mutex
	topics [catalog.NumTopics]feedList
	added  uint64
}

type feedItem struct {
	adminapi.Event
	kind   events.Kind
	order  uint64
	others []string // the commands folded into it
}

// lasts reports whether the item began something that has not ended. A partition
// can be dropped without a last event, so one that stays silent is given up.
func (item *feedItem) lasts(now time.Time) bool {
	return item.Ongoing && (item.Partition == "" || now.Sub(item.lastHeard()) < steps*step)
}

func (item *feedItem) lastHeard() time.Time { return cmp.Or(item.Latest, item.Time) }

// feedList has the items of one topic, oldest first.
type feedList []feedItem

func (f *feed) add(_ context.Context, e events.Event) {
	item := feedItem{Event: toWire(e), kind: e.Kind}
	f.mu.Lock()
	defer f.mu.Unlock()
	list := &f.topics[catalog.Kinds[e.Kind].Topic]
	folded := list.fold(&item)
	if folded {
		return
	}
	if len(*list) == feedLength {
		list.remove(list.leastNeeded(e.Time))
	}
	f.added++
	item.order = f.added
	*list = append(*list, item)
}

func (l *feedList) remove(i int) { *l = slices.Delete(*l, i, i+1) }

// leastNeeded chooses the item to drop. The start of an outage stays for as long
// as the outage does, and that of a whole group longer than that of a partition.
func (l feedList) leastNeeded(now time.Time) int {
	i := slices.IndexFunc(l, func(item feedItem) bool { return !item.lasts(now) })
	if i < 0 {
		i = slices.IndexFunc(l, func(item feedItem) bool { return item.Partition != "" })
	}
	return max(i, 0)
}

// latest returns the items about s, newest first: all that last, and at most
// limit of the others.
func (f *feed) latest(s subject, limit int) []adminapi.Event {
	f.mu.Lock()
	items := slices.Concat(f.topics[:]...)
	f.mu.Unlock()
	slices.SortFunc(items, func(a, b feedItem) int { return cmp.Compare(b.order, a.order) })
	latest, now := []adminapi.Event{}, time.Now()
	for _, item := range items {
		item.Ongoing = item.lasts(now)
		reached := func(name string) bool { return s.concerns(item.kind, name) }
		wide := item.kind == events.SettingsChanged && item.Repeats > len(item.others)
		if (limit > 0 || item.Ongoing) && (wide || reached(item.Command) || slices.ContainsFunc(item.others, reached)) {
			latest = append(latest, item.Event)
			if !item.Ongoing {
				limit--
			}
		}
	}
	return latest
}

// Feed implements [adminapi.API].
func (p *process) Feed(_ context.Context, name string, limit int) (adminapi.Feed, error) {
	s, err := p.subject(name)
	if err != nil {
		return adminapi.Feed{}, err
	}
	return adminapi.Feed{Events: p.feed.latest(s, limit)}, nil
}
