package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Changes implements [adminapi.API]. It fails only if neither a process nor the store answers.
func (f *Fleet) Changes(ctx context.Context, q adminapi.ChangeQuery) (adminapi.Changes, error) {
	var (
		kept     storedList
		storeErr error
		reading  sync.WaitGroup
	)
	if f.config.Editor != nil {
		reading.Go(func() { kept, storeErr = f.readStored(ctx) })
	}
	lists := readPath(ctx, f, func(p *process) *cache[adminapi.Changes] { return &p.changes }, adminapi.PathChanges, q.Values())
	reading.Wait()
	list := adminapi.Changes{Started: f.started, Missed: lists.missed()}
	processes, _ := f.members()
	list.Changes, list.More = f.journal.list(q, lists, len(processes))
	if storeErr != nil {
		list.Missed = append(list.Missed, adminapi.Miss{Process: f.config.Store, Error: errorText(storeErr)})
	}

	// The list goes back to where some part of it begins, but not past what any has dropped.
	f.journal.mu.Lock()
	begins, dropped := []time.Time{f.started}, []time.Time{f.journal.dropped, kept.Dropped}
	f.journal.mu.Unlock()
	for _, c := range kept.Changes {
		begins = append(begins, c.Time)
	}
	for _, a := range lists.good() {
		list.More, begins = list.More || a.value.More, append(begins, a.value.Since)
		if a.value.Since.After(a.value.Started) {
			dropped = append(dropped, a.value.Since)
		}
	}
	list.Since = slices.MaxFunc(append(dropped, slices.MinFunc(begins, time.Time.Compare)), time.Time.Compare)
	if len(list.Changes) > 0 || f.config.Editor != nil && storeErr == nil {
		return list, nil
	}
	return list, cmp.Or(storeErr, lists.failure())
}
