package etcdstore

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/internal/clock"
)

// Sending an event for each new job is a large part of what a job costs etcd. So
// after burstEvents within a second, a watch is replaced by polling for a second.
const (
	burstEvents = 256
	burstPoll   = 20 * time.Millisecond
)

// Watch implements [durable.Store].
func (s *Store) Watch(ctx context.Context, prefixes []string, wake func()) {
	ctx = clientv3.WithRequireLeader(ctx)
	var watches sync.WaitGroup
	// Nothing is written below this prefix. Its watch keeps the stream open that
	// all share, since the client logs in again for each stream.
	for _, prefix := range append([]string{"\xff"}, prefixes...) {
		watches.Go(func() {
			for ctx.Err() == nil {
				burst := s.watchUntilBurst(ctx, s.index+prefix, wake)
				for range time.Second / burstPoll {
					ended := clock.Sleep(ctx, burstPoll)
					if burst && ended == nil {
						wake()
					}
				}
			}
		})
	}
	watches.Wait()
}

// watchUntilBurst also returns when the watch ends, because its member has lost
// the leader or at a compaction.
func (s *Store) watchUntilBurst(ctx context.Context, prefix string, wake func()) (burst bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var since time.Time
	events := 0
	for answer := range s.client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithFilterDelete(), clientv3.WithCreatedNotify()) {
		wake()
		if time.Since(since) > time.Second {
			since, events = time.Now(), 0
		}
		events += len(answer.Events)
		if events >= burstEvents {
			return true
		}
	}
	return false
}
