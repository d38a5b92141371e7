package etcdstore

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/durable"
)

// totalsIdle is how long the index is watched after the last call of Totals.
const totalsIdle = 10 * time.Minute

// tally holds the totals of the index. etcd has no counters and counts a range
// by walking it, so a tally counts once and then follows a watch.
type tally struct {
	stop  context.CancelFunc
	idle  *time.Timer   // calls stop
	ready chan struct{} // closed when it has counted, or failed to

	mu       sync.Mutex
	totals   map[string]int
	revision int64 // of the last change in totals
	err      error // why it has ended
}

// Totals implements [durable.Store]. From the first call on the store watches the
// index, until ten minutes pass without one.
func (s *Store) Totals(ctx context.Context) (map[string]int, error) {
	for {
		t := s.currentTally()
		select {
		case <-t.ready:
		case <-ctx.Done():
			return nil, s.explain(ctx.Err())
		}
		t.mu.Lock()
		totals, revision, err := maps.Clone(t.totals), t.revision, t.err
		t.mu.Unlock()
		if totals == nil {
			return nil, s.explain(err)
		}
		// A watch stays silent while the cluster is away, and after a restore to a lower revision.
		answer, err := s.client.Get(ctx, s.index, clientv3.WithCountOnly())
		if err != nil {
			return nil, s.explain(err)
		}
		if answer.Header.Revision >= revision {
			return totals, nil
		}
		t.end(errors.New("the cluster was restored to an earlier revision"))
	}
}

// currentTally returns the tally, and starts one if the last has ended.
func (s *Store) currentTally() *tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tally; t != nil && !t.ended() {
		t.idle.Reset(totalsIdle)
		return t
	}
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(s.client.Ctx()))
	t := &tally{stop: stop, idle: time.AfterFunc(totalsIdle, stop), ready: make(chan struct{})}
	s.tally = t
	go s.keepTally(ctx, t)
	return t
}

func (t *tally) ended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err != nil
}

func (t *tally) end(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
	t.idle.Stop()
	t.stop()
}

func (s *Store) keepTally(ctx context.Context, t *tally) {
	totals, revision, err := s.countSections(ctx)
	t.mu.Lock()
	t.totals, t.revision, t.err = totals, revision, err
	t.mu.Unlock()
	close(t.ready)
	if err != nil {
		t.end(err)
		return
	}
	for answer := range s.client.Watch(ctx, s.index, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		t.apply(answer.Events, len(s.index))
	}
	t.end(errors.New("the watch of the index has ended"))
}

func (t *tally) apply(events []*clientv3.Event, prefixLength int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range events {
		section := durable.Section(string(e.Kv.Key[prefixLength:]))
		if e.Type == clientv3.EventTypeDelete {
			t.totals[section]--
		} else if e.IsCreate() {
			t.totals[section]++
		}
		if t.totals[section] == 0 {
			delete(t.totals, section)
		}
		t.revision = e.Kv.ModRevision
	}
}

// countSections counts the index at one revision. Each answer has the first key
// of a section and the number of keys from there on, so two give a section's size.
func (s *Store) countSections(ctx context.Context) (totals map[string]int, revision int64, err error) {
	totals = map[string]int{}
	section := ""
	for from := s.index; ; from = s.index + section + "\xff" {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		answer, err := s.client.Get(limited, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.index)),
			clientv3.WithRev(revision), clientv3.WithLimit(1), clientv3.WithKeysOnly())
		cancel()
		if err != nil {
			return nil, 0, err
		}
		if revision == 0 {
			revision = answer.Header.Revision
		} else {
			totals[section] -= int(answer.Count)
		}
		if len(answer.Kvs) == 0 {
			return totals, revision, nil
		}
		section = durable.Section(string(answer.Kvs[0].Key[len(s.index):]))
		totals[section] = int(answer.Count)
	}
}
