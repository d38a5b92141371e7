package durable

import (
	"context"
	"slices"
	"time"
)

const (
	feedPage = 1024
	// lateness is how long after it became due a job may appear in the index and
	// still be found by a wake-up. A later one waits for the next full scan,
	// unless the store is a KeyWatcher.
	lateness = 250 * time.Millisecond
	// rewindInBacklog is how seldom a full scan comes while there is other work. It
	// walks all the keys that were deleted since the store last cleaned up.
	rewindInBacklog = 5 * time.Second
)

// feed hands a worker the keys of one kind's due jobs, the longest due first. It
// holds one page of them, however many are waiting.
//
// It keeps its scans narrow, because etcd walks a scan's whole range whatever the
// limit, and with it every key deleted from there since the last compaction.
type feed struct {
	kind    handler
	keys    []string
	cursor  string
	reach   time.Time // in a backlog, where the next page is likely to have ended
	stale   bool      // there may be due jobs beyond keys
	next    time.Time // when to scan even so
	rewound time.Time // when it last scanned from the beginning
}

// take returns "" if no job is due.
func (f *feed) take(ctx context.Context, store *storage) (string, error) {
	for len(f.keys) == 0 {
		if !f.stale && time.Until(f.next) > 0 {
			return "", nil
		}
		if err := f.refill(ctx, store); err != nil {
			return "", err
		}
	}
	key := f.keys[0]
	f.keys = f.keys[1:]
	return key, nil
}

func (f *feed) refill(ctx context.Context, store *storage) error {
	prefix, began := f.kind.Name()+waitingSection, time.Now()
	every := sweepEvery
	if !f.reach.IsZero() {
		every = rewindInBacklog
	}
	rewound := began.Sub(f.rewound) >= every
	if rewound {
		f.cursor = prefix
	}
	f.cursor = f.kind.state().added.takeIfBelow(f.cursor)
	end, short := began.Add(sweepEvery), !rewound && !f.reach.IsZero() && f.reach.Before(began)
	if short {
		end = f.reach
	}
	keys, err := store.scan(ctx, f.cursor, prefix+sortableTime(end), feedPage)
	if err != nil {
		return err
	}
	if rewound {
		f.rewound = time.Now()
	}
	due, _ := slices.BinarySearch(keys, prefixEnd(prefix+sortableTime(began)+"/"))
	f.stale, f.next, f.reach = due == feedPage || short, f.rewound.Add(sweepEvery), time.Time{}
	if f.stale && due > 0 {
		first, last := dueOf(keys[0]), dueOf(keys[due-1])
		f.cursor, f.reach = after(keys[due-1]), last.Add(4*last.Sub(first))
	} else if !f.stale {
		f.cursor = prefix + sortableTime(began.Add(-lateness))
	}
	if due < len(keys) {
		if at := dueOf(keys[due]); at.After(began) && at.Before(f.next) {
			f.next = at
		}
	}
	f.keys = store.events.withoutIgnored(keys[:due])
	return nil
}
