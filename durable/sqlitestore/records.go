package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/clock"
)

// Get implements [durable.Store].
func (s *Store) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	records := make([]durable.Record, len(ids))
	return records, s.use(ctx, s.readers, func(c *connection) error {
		return c.transaction("BEGIN", func() (err error) { // one lock for all
			for i := 0; i < len(ids) && err == nil; i++ {
				records[i], err = c.get(ids[i])
			}
			return err
		})
	})
}

func (c *connection) get(id string) (r durable.Record, err error) {
	err = c.row("SELECT revision, data FROM jobs WHERE id = ?", []any{id}, &r.Revision, &r.Data)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return r, err
}

// Commit implements [durable.Store], in one transaction.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	outcomes := make([]durable.Outcome, len(writes))
	return outcomes, s.write(ctx, func(c *connection) error {
		last, err := c.revision()
		changed := false
		for i := 0; i < len(writes) && err == nil; i++ {
			outcomes[i], err = c.apply(writes[i], last+1)
			changed = changed || outcomes[i].Applied
		}
		if changed && err == nil {
			err = c.addToTotals(writes, outcomes)
		}
		if changed && err == nil {
			_, err = c.exec("UPDATE counter SET counted = iif(counted = revision, ?1, counted), revision = ?1", last+1)
		}
		return err
	})
}

func (c *connection) revision() (revision int64, err error) {
	err = c.row("SELECT revision FROM counter", nil, &revision)
	return revision, err
}

// apply says OR FAIL to spare SQLite a journal for each statement: after an
// error the whole transaction is undone.
func (c *connection) apply(w durable.Write, revision int64) (o durable.Outcome, err error) {
	var changed int64
	switch {
	case w.Data == nil:
		changed, err = c.exec("DELETE FROM jobs WHERE id = ? AND revision = ?", w.ID, w.Revision)
	case w.Revision == 0:
		changed, err = c.exec("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", w.ID, revision, w.Key, w.Data)
	default:
		changed, err = c.exec("UPDATE OR FAIL jobs SET revision = ?, key = ?, data = ? WHERE id = ? AND revision = ?", revision, w.Key, w.Data, w.ID, w.Revision)
	}
	o.Applied, o.Revision = changed > 0, revision
	if err == nil && !o.Applied {
		o.Record, err = c.get(w.ID)
	}
	return o, err
}

// IDs implements [durable.Store].
func (s *Store) IDs(ctx context.Context, from string, limit int) ([]string, error) {
	return s.column(ctx, "SELECT id FROM jobs WHERE id >= ? ORDER BY id LIMIT ?", from, limit)
}

// Scan implements [durable.Store].
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	return s.column(ctx, "SELECT key FROM jobs WHERE key >= ? AND key < ? ORDER BY key LIMIT ?", from, to, limit)
}

func (s *Store) column(ctx context.Context, query string, args ...any) (values []string, err error) {
	err = s.use(ctx, s.readers, func(c *connection) (err error) {
		values, err = c.column(query, args...)
		return err
	})
	return values, err
}

// Count implements [durable.Store].
func (s *Store) Count(ctx context.Context, from, to string) (n int, err error) {
	err = s.use(ctx, s.readers, func(c *connection) error {
		return c.row("SELECT count(*) FROM jobs WHERE key >= ? AND key < ?", []any{from, to}, &n)
	})
	return n, err
}

// Watch implements [durable.Store]. It looks for any commit, every 50ms.
func (s *Store) Watch(ctx context.Context, _ []string, wake func()) {
	var seen int64
	for ok := true; ok; ok = clock.Sleep(ctx, 50*time.Millisecond) == nil {
		var revision int64
		err := s.use(ctx, s.readers, func(c *connection) (err error) {
			revision, err = c.revision()
			return err
		})
		if err == nil && revision != seen {
			seen = revision
			wake()
		}
	}
}
