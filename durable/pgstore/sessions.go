package pgstore

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/resilient/resilient/durable"
)

// OpenSession implements [durable.Store].
func (s *Store) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	id := rand.Text()[:16]
	return id, s.changeSessions(ctx, func(b *pgx.Batch) {
		b.Queue(s.sql.expireSessions)
		b.Queue(s.sql.openSession, id, ttl)
	})
}

// RenewSession implements [durable.Store].
func (s *Store) RenewSession(ctx context.Context, id string) error {
	renewed := false
	err := s.changeSessions(ctx, func(b *pgx.Batch) {
		b.Queue(s.sql.renewSession, id).Exec(func(tag pgconn.CommandTag) error {
			renewed = tag.RowsAffected() > 0
			return nil
		})
	})
	if err == nil && !renewed {
		return durable.ErrSessionLost
	}
	return err
}

// CloseSession implements [durable.Store].
func (s *Store) CloseSession(ctx context.Context, id string) error {
	return s.changeSessions(ctx, func(b *pgx.Batch) { b.Queue(s.sql.closeSession, id) })
}

// Sessions implements [durable.Store]. A session has ended only once its row is
// deleted, which rules out a renewal that is being committed just then, and one
// after the database's clock was set back.
func (s *Store) Sessions(ctx context.Context) (ids []string, err error) {
	err = s.changeSessions(ctx, func(b *pgx.Batch) {
		b.Queue(s.sql.expireSessions)
		b.Queue(s.sql.sessions).QueryRow(into(&ids))
	})
	return ids, err
}

func (s *Store) changeSessions(ctx context.Context, fill func(*pgx.Batch)) error {
	return s.transact(ctx, s.leases, func(b *pgx.Batch) {
		b.Queue(commitDurably)
		fill(b)
	})
}
