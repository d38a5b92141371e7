package durable

import (
	"context"
	"slices"
	"time"
)

const (
	feedPage = 1024
	// lateness is how long after it became due a job may appear in the index and
	// still be found by a wake-up. A later one waits for the next full scan.
	lateness = 250 * time.Millisecond
)

// feed hands a worker the keys of one kind's due jobs, the longest due first. It
// holds one page of them, however many are waiting.
//
// Most scans go on from where the last one ended: in etcd a scan walks every key
// that was deleted from its range since the last compaction.
type feed struct {
	kind   handler
	keys   []string
	cursor string
	stale  bool      // there may be due jobs beyond keys
	next   time.Time // when to scan even so
	rewind time.Time // when to scan from the beginning
}

// take returns "" if no job is due.
func (f *feed) take(ctx context.Context, q *Queue) (string, error) {
	for len(f.keys) == 0 {
		if !f.stale && time.Until(f.next) > 0 {
			return "", nil
		}
		if err := f.refill(ctx, q); err != nil {
			return "", err
		}
	}
	key := f.keys[0]
	f.keys = f.keys[1:]
	return key, nil
}

func (f *feed) refill(ctx context.Context, q *Queue) error {
	prefix, began := f.kind.Name()+waitingSection, time.Now()
	rewound := !began.Before(f.rewind)
	if rewound {
		f.cursor = prefix
	}
	keys, err := q.store.scan(ctx, f.cursor, prefix+stamp(began.Add(sweepEvery)), feedPage)
	if err != nil {
		return err
	}
	if rewound {
		f.rewind = time.Now().Add(sweepEvery)
	}
	due, _ := slices.BinarySearch(keys, beyond(prefix+stamp(began)+"/"))
	f.stale, f.next = due == feedPage, f.rewind
	if f.stale {
		f.cursor = after(keys[due-1])
	} else {
		f.cursor = prefix + stamp(began.Add(-lateness))
	}
	if due < len(keys) {
		order, _ := splitKey(keys[due])
		if at := unstamp(order); at.After(began) && at.Before(f.next) {
			f.next = at
		}
	}
	f.keys = q.events.withoutIgnored(keys[:due])
	return nil
}
