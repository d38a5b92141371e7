package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/resilient/resilient/durable"
)

// OpenSession implements [durable.Store].
func (s *Store) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	return changeSessions(ctx, s, func(b *pgx.Batch, id *string) {
		*id = rand.Text()[:16] // the session of an attempt that loses its race expires unused
		b.Queue(s.sql.expireSessions)
		b.Queue(s.sql.openSession, *id, ttl)
	})
}

// RenewSession implements [durable.Store].
func (s *Store) RenewSession(ctx context.Context, id string) error {
	renewed, err := changeSessions(ctx, s, func(b *pgx.Batch, renewed *bool) {
		b.Queue(s.sql.renewSession, id).Exec(func(tag pgconn.CommandTag) error {
			*renewed = tag.RowsAffected() > 0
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
	_, err := changeSessions(ctx, s, func(b *pgx.Batch, _ *struct{}) { b.Queue(s.sql.closeSession, id) })
	return err
}

// Sessions implements [durable.Store]. A session has ended only once its row is
// deleted, which rules out a renewal that is being committed just then, and one
// after the database's clock was set back.
func (s *Store) Sessions(ctx context.Context) ([]string, error) {
	return changeSessions(ctx, s, func(b *pgx.Batch, ids *[]string) {
		b.Queue(s.sql.expireSessions)
		b.Queue(s.sql.sessions).QueryRow(into(ids))
	})
}

// changeSessions calls fill for each attempt of a race, with a result of its own.
func changeSessions[T any](ctx context.Context, s *Store, fill func(*pgx.Batch, *T)) (T, error) {
	result, err := race(ctx, s.leases, func(ctx context.Context, conn *pgx.Conn) (result T, err error) {
		err = transact(ctx, conn, func(b *pgx.Batch) {
			b.Queue(beginWriting)
			fill(b, &result)
		})
		return result, err
	})
	if s.leasesArePooled && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: leases go through a pooler, whose connections may all be taken: give pgstore.Config.LeaseURL", err)
	}
	return result, s.explain(err)
}
