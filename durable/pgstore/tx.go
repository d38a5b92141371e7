package pgstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/durable"
)

// Tx returns tx for [durable.Kind.EnqueueTx]. It must be a transaction in the
// store's database, at any isolation level.
func (s *Store) Tx(tx pgx.Tx) durable.Tx {
	return transaction{s, func(ctx context.Context, args []any, read func(rows) error) error {
		if tx == nil {
			return errNilTx
		}
		result, err := tx.Query(ctx, s.sql.enqueue, args...)
		if err != nil {
			return err
		}
		defer result.Close()
		return read(result)
	}}
}

// SQLTx is [Store.Tx] for a transaction of database/sql, with pgx's driver or lib/pq.
func (s *Store) SQLTx(tx *sql.Tx) durable.Tx {
	return transaction{s, func(ctx context.Context, args []any, read func(rows) error) error {
		if tx == nil {
			return errNilTx
		}
		result, err := tx.QueryContext(ctx, s.sql.enqueue, args...)
		if err != nil {
			return err
		}
		defer result.Close()
		return read(result)
	}}
}

var errNilTx = errors.New("the transaction is nil")

// rows is what the results of pgx and of database/sql have in common.
type rows interface {
	Next() bool
	Scan(targets ...any) error
	Err() error
}

type transaction struct {
	store   *Store
	enqueue func(ctx context.Context, args []any, read func(rows) error) error
}

// Create implements [durable.Tx].
func (t transaction) Create(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	var c columns
	for _, w := range writes {
		c.add(w)
	}
	var id int64
	outcomes := make([]durable.Outcome, 0, len(writes))
	err := t.enqueue(ctx, []any{arrayText(c.ids), arrayText(c.keys), arrayText(c.data)}, func(result rows) error {
		for result.Next() {
			var o durable.Outcome
			if err := result.Scan(&o.Applied, &o.Revision, &o.Data, &id); err != nil {
				return err
			}
			outcomes = append(outcomes, o)
		}
		return result.Err()
	})
	if err == nil && len(outcomes) != len(writes) {
		err = fmt.Errorf("the server gave %d answers for %d jobs", len(outcomes), len(writes))
	}
	if err != nil {
		return nil, t.store.explain(err)
	}
	t.store.announcer.add(id, writes, outcomes)
	// A job that is newer than the transaction's snapshot can only be read outside it.
	return outcomes, t.store.readRefused(ctx, writes, outcomes)
}

// arrayText writes values as the text of a bytea array.
func arrayText(values [][]byte) string {
	text := []byte{'{'}
	for i, v := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = hex.AppendEncode(append(text, `\\x`...), v)
	}
	return string(append(text, '}'))
}
