package pgstore

import (
	"context"
	"encoding/hex"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/clock"
)

const (
	pollEvery  = 20 * time.Millisecond
	retryEvery = 250 * time.Millisecond
	pingEvery  = 10 * time.Second
)

// Watch implements [durable.Store].
func (s *Store) Watch(ctx context.Context, prefixes []string, wake func()) {
	s.WatchKeys(ctx, prefixes, func(string) { wake() })
}

// WatchKeys implements [durable.KeyWatcher]. It listens on a connection of its
// own, or polls if that connection leads to a pooler.
func (s *Store) WatchKeys(ctx context.Context, prefixes []string, added func(lowest string)) {
	w := watcher{s, prefixes, added}
	for ok := true; ok; ok = clock.Sleep(ctx, retryEvery) == nil {
		_ = w.watch(ctx) // the queue meets the same failure in its scans, and reports it
	}
}

type watcher struct {
	store    *Store
	prefixes []string
	added    func(lowest string)
}

func (w watcher) watch(ctx context.Context) error {
	conn, err := w.connect(ctx)
	switch {
	case err != nil:
		return err
	case conn == nil:
		return w.poll(ctx)
	}
	defer conn.Close(ctx)
	return w.listen(ctx, conn)
}

// connect returns a connection that listens, or nil behind a pooler. There LISTEN
// would succeed, and the notifications would go to whichever client has the
// server's connection next.
func (w watcher) connect(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	_, pooled, err := w.store.work.acquire(ctx)
	if err != nil {
		return nil, err
	}
	direct, err := isDirect(ctx, pooled.Conn())
	if !direct {
		pooled.Release()
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := conn.Exec(ctx, "LISTEN "+w.store.schema.channel()); err != nil {
		conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

func (w watcher) listen(ctx context.Context, conn *pgx.Conn) error {
	w.reportAll()
	for ctx.Err() == nil {
		if err := w.receive(ctx, conn); err != nil {
			return err
		}
	}
	return nil
}

// receive reports notifications for a while, and then checks that the connection is alive.
func (w watcher) receive(ctx context.Context, conn *pgx.Conn) error {
	waiting, cancel := context.WithTimeout(ctx, pingEvery)
	defer cancel()
	for waiting.Err() == nil {
		notification, err := conn.WaitForNotification(waiting)
		switch {
		case notification != nil:
			key, _ := hex.DecodeString(notification.Payload) // a stranger's payload matches no prefix
			w.report(string(key))
		case waiting.Err() == nil:
			return err
		}
	}
	pinging, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	return conn.Ping(pinging)
}

func (w watcher) poll(ctx context.Context) error {
	var last int64
	var keys [][]byte
	ask := func(fill func(*pgx.Batch)) error {
		ctx, cancel := context.WithTimeout(ctx, networkTimeout)
		defer cancel()
		return w.store.request(ctx, fill)
	}
	if err := ask(func(b *pgx.Batch) { b.Queue(w.store.sql.lastWakeup).QueryRow(into(&last)) }); err != nil {
		return err
	}
	w.reportAll()
	for clock.Sleep(ctx, pollEvery) == nil {
		if err := ask(func(b *pgx.Batch) { b.Queue(w.store.sql.wakeups, last).QueryRow(into(&last, &keys)) }); err != nil {
			return err
		}
		for _, key := range keys {
			w.report(string(key))
		}
	}
	return nil
}

// report passes on the lowest key that was added to a section, if that may concern a prefix.
func (w watcher) report(key string) {
	for _, prefix := range w.prefixes {
		if strings.HasPrefix(key, prefix) || key != "" && strings.HasPrefix(prefix, durable.Section(key)) {
			w.added(max(key, prefix))
		}
	}
}

// reportAll makes up for what was added while nobody watched.
func (w watcher) reportAll() {
	for _, prefix := range w.prefixes {
		w.added(prefix)
	}
}
