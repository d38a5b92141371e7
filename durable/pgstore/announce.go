package pgstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/clock"
)

const (
	// Workers are faster with many jobs at a time, so the pause between announcements
	// grows from the least to the most by so much for each job in the last one.
	leastPause, mostPause = 10 * time.Millisecond, 50 * time.Millisecond
	pausePerJob           = 500 * time.Microsecond
	compactEvery          = time.Second
	// The jobs of a transaction that stays open for longer are left to the workers' regular scan.
	followFor = 10 * time.Minute
	// committed stands for a transaction that is known to have ended.
	committed = 0
)

// announcer tells workers of the keys that this process has added.
//
// A transaction that calls NOTIFY holds a lock of the whole server while its commit
// waits for the disk, so such commits go one at a time. No transaction that writes
// jobs calls it. The announcer sees them end, and sends one notification for many.
type announcer struct {
	store   *Store
	channel string
	woken   chan struct{}
	stop    func()

	mu      sync.Mutex
	pending map[origin]announcement
	added   int // keys since the last announcement
}

type origin struct {
	transaction int64
	section     string
}

type announcement struct {
	lowestKey string
	since     time.Time
}

func startAnnouncer(s *Store) *announcer {
	a := &announcer{store: s, channel: s.schema.channel(), woken: make(chan struct{}, 1), pending: map[origin]announcement{}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.run(ctx) })
	a.stop = func() {
		cancel()
		running.Wait()
	}
	return a
}

// add notes the writes that were applied in a transaction.
func (a *announcer) add(transaction int64, writes []durable.Write, outcomes []durable.Outcome) {
	now := time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, w := range writes {
		if outcomes[i].Applied && w.Data != nil && !w.Unwatched {
			a.keepLowest(origin{transaction, durable.Section(w.Key)}, announcement{w.Key, now})
			a.added++
		}
	}
	a.wake()
}

// keepLowest needs a.mu.
func (a *announcer) keepLowest(o origin, added announcement) {
	if known, ok := a.pending[o]; !ok || added.lowestKey < known.lowestKey {
		a.pending[o] = added
	}
}

func (a *announcer) wake() {
	select {
	case a.woken <- struct{}{}:
	default:
	}
}

// run makes no request while nothing is written. It announces once more when ctx
// ends, for the sake of a program that enqueues a job and exits.
func (a *announcer) run(ctx context.Context) {
	var compacted time.Time
	for ctx.Err() == nil {
		select {
		case <-a.woken:
		case <-ctx.Done():
			continue
		}
		pause := a.nextPause()
		err := a.announce()
		if err == nil && time.Since(compacted) >= compactEvery {
			compacted, err = time.Now(), a.compact()
		}
		if err != nil {
			pause = retryEvery // the queue meets the same failure, and reports it
		}
		_ = clock.Sleep(ctx, pause)
	}
	_ = a.announce()
}

func (a *announcer) nextPause() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return min(leastPause+time.Duration(a.added)*pausePerJob, mostPause)
}

// announce keeps what belongs to open transactions. After an error it keeps
// nothing, since workers also scan regularly.
func (a *announcer) announce() error {
	a.mu.Lock()
	taken := a.pending
	a.pending, a.added = map[origin]announcement{}, 0
	a.mu.Unlock()
	if len(taken) == 0 {
		return nil
	}
	var transactions []int64
	var keys [][]byte
	for o, added := range taken {
		transactions, keys = append(transactions, o.transaction), append(keys, []byte(added.lowestKey))
	}
	ctx, cancel := context.WithTimeout(context.Background(), networkTimeout)
	defer cancel()
	open, err := queryRow[[]int64](ctx, a.store, a.store.sql.announce, a.channel, transactions, keys)

	a.mu.Lock()
	defer a.mu.Unlock()
	for o, added := range taken {
		if slices.Contains(open, o.transaction) && time.Since(added.since) < followFor {
			a.keepLowest(o, added)
			a.wake()
		}
	}
	return err
}

func (a *announcer) compact() error {
	ctx, cancel := context.WithTimeout(context.Background(), networkTimeout)
	defer cancel()
	return a.store.request(ctx, func(b *pgx.Batch) { b.Queue(a.store.sql.compact) })
}
