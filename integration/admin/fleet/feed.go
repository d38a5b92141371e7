package fleet

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// sameMoment returns how close in time like events of different processes must be to
// count as one. Each process notices an outage by itself, but a change reaches all at once.
func sameMoment(e *adminapi.Event) time.Duration {
	if len(e.Changes) > 0 {
		return 2 * time.Second
	}
	return 30 * time.Second
}

// Feed implements [adminapi.API]. It also has what has happened to the processes.
func (f *Fleet) Feed(ctx context.Context, name string, limit int) (adminapi.Feed, error) {
	query := url.Values{"name": {name}, "limit": {strconv.Itoa(limit)}}
	feeds := readPath(ctx, f, func(p *process) *cache[adminapi.Feed] { return &p.feeds }, adminapi.PathFeed, query)
	good := feeds.good()
	if len(good) == 0 && name != "" {
		return adminapi.Feed{}, feeds.failure()
	}
	f.mu.Lock()
	all := slices.Clone(f.notes)
	f.mu.Unlock()
	if name != "" { // a restart concerns every command, since it drops the overrides
		all = slices.DeleteFunc(all, func(e adminapi.Event) bool { return e.Kind != adminapi.ProcessRestarted })
	}
	for _, a := range good {
		for _, e := range slices.Backward(a.value.Events) {
			if len(e.Processes) == 0 {
				e.Processes = []string{a.name}
			}
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b adminapi.Event) int { return a.Time.Compare(b.Time) })
	feed := adminapi.Feed{Events: []adminapi.Event{}}
	for _, e := range slices.Backward(foldEvents(all)) {
		if e.Ongoing || limit > 0 {
			feed.Events = append(feed.Events, e)
		}
		if !e.Ongoing {
			limit--
		}
	}
	return feed, nil
}

// foldEvents makes one event of like ones in different processes. They are
// sorted oldest first.
func foldEvents(all []adminapi.Event) (folded []adminapi.Event) {
	latest := make(map[string]int) // by likeness
	for _, e := range all {
		like := likeness(&e)
		i, ok := latest[like]
		if !ok || slices.Contains(folded[i].Processes, e.Processes[0]) || !e.Ongoing && e.Time.Sub(folded[i].Time) > sameMoment(&e) {
			e.Processes = slices.Clone(e.Processes)
			latest[like], folded = len(folded), append(folded, e)
			continue
		}
		first := &folded[i]
		first.Processes = append(first.Processes, e.Processes...)
		first.Repeats, first.Flaps = max(first.Repeats, e.Repeats), max(first.Flaps, e.Flaps)
		if e.Latest.After(first.Latest) {
			first.Latest = e.Latest
		}
	}
	return folded
}

func likeness(e *adminapi.Event) string {
	parts := []string{e.Kind, e.Command, e.Partition, strconv.FormatBool(e.Ongoing)}
	for _, c := range e.Changes {
		parts = append(parts, c.Key, c.From, c.To)
	}
	return fmt.Sprintf("%q", parts)
}
