package etcdconfig

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
)

// A watch only wakes the reader. The key is read again after recheck in any
// case: a watch stays silent on a cluster that was restored to a lower revision.
const (
	recheck = 5 * time.Second
	pause   = 250 * time.Millisecond // after a failure
)

// Watch applies the document to target, usually a *command.Registry, and
// returns. Until ctx ends it applies each later change; the settings then stay
// as they are. A key that does not exist gives no settings.
//
// If etcd cannot be reached or the document is broken, Watch fails within
// seconds and watches nothing. Later, either goes to target's Reject, once.
func Watch(ctx context.Context, target config.Target, c Config) error {
	k, err := connect(c)
	if err != nil {
		return err
	}
	w := &watcher{key: k, target: target}
	v, err := k.read(ctx)
	if err == nil {
		err = w.apply(v)
	}
	if err != nil {
		k.client.Close()
		return err
	}
	go w.follow(ctx, v)
	return nil
}

type watcher struct {
	key
	target config.Target
	judged version // the last one that was applied or rejected
}

func (w *watcher) follow(ctx context.Context, v version) {
	defer w.client.Close()
	for {
		w.awaitChange(ctx, v.revision)
		v = w.readUntilAnswered(ctx)
		if ctx.Err() != nil {
			return
		}
		if v.content == w.judged.content && v.modified == w.judged.modified {
			continue
		}
		if err := w.apply(v); err != nil {
			w.target.Reject(err)
		}
	}
}

// awaitChange returns when the key may have changed since revision.
func (w *watcher) awaitChange(ctx context.Context, revision int64) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), recheck)
	defer cancel()
	answer := <-w.client.Watch(ctx, w.name, clientv3.WithRev(revision+1))
	if len(answer.Events) == 0 {
		_ = clock.Sleep(ctx, pause) // compacted, or the member has no leader
	}
}

// readUntilAnswered reads the key, or tries until ctx ends.
func (w *watcher) readUntilAnswered(ctx context.Context) version {
	for failures := 1; ; failures++ {
		v, err := w.read(ctx)
		if err == nil {
			return v
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return v
		}
		if failures == 2 { // an election can cause one
			w.target.Reject(fmt.Errorf("%v cannot be read: %w", w.key, err))
		}
	}
}

func (w *watcher) apply(v version) error {
	before := w.judged
	w.judged = v
	if v.modified == 0 && v.revision <= before.modified { // a deletion would have raised the revision
		return fmt.Errorf("%v is gone, and etcd is back at revision %d, so it has lost its data: write the document again", w.key, v.revision)
	}
	doc, err := w.parse(v)
	if err != nil {
		return err
	}
	if err := w.target.Apply(config.FromEtcd, doc); err != nil {
		return fmt.Errorf("%v: %w", w.key, err)
	}
	return nil
}
