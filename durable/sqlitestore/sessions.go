package sqlitestore

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/resilient/resilient/durable"
)

// live is true of a session at the time ?1. One that expires more than its ttl
// from now is from before the machine restarted. So the time must be read after
// the rows: under the write lock.
const live = "(expires > ?1 AND expires <= ?1 + ttl)"

// OpenSession implements [durable.Store].
func (s *Store) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	id := rand.Text()[:20]
	return id, s.write(ctx, func(c *connection) error {
		now := machineTime()
		if _, err := c.exec("DELETE FROM sessions WHERE NOT "+live, now); err != nil {
			return err
		}
		_, err := c.exec("INSERT INTO sessions VALUES (?, ?, ?)", id, int64(ttl), now+int64(ttl))
		return err
	})
}

// RenewSession implements [durable.Store].
func (s *Store) RenewSession(ctx context.Context, id string) error {
	return s.write(ctx, func(c *connection) error {
		renewed, err := c.exec("UPDATE sessions SET expires = ?1 + ttl WHERE id = ?2 AND "+live, machineTime(), id)
		if err == nil && renewed == 0 {
			return durable.ErrSessionLost
		}
		return err
	})
}

// CloseSession implements [durable.Store].
func (s *Store) CloseSession(ctx context.Context, id string) error {
	return s.write(ctx, func(c *connection) error {
		_, err := c.exec("DELETE FROM sessions WHERE id = ?", id)
		return err
	})
}

// Sessions implements [durable.Store]. A session has ended only once its row is
// deleted, which rules out a renewal that is being committed just then.
func (s *Store) Sessions(ctx context.Context) ([]string, error) {
	doubtful, err := s.column(ctx, "SELECT id FROM sessions WHERE NOT "+live, machineTime())
	if len(doubtful) > 0 {
		err = s.write(ctx, func(c *connection) error {
			_, err := c.exec("DELETE FROM sessions WHERE NOT "+live, machineTime())
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return s.column(ctx, "SELECT id FROM sessions")
}
