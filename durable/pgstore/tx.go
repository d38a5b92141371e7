package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/durable"
)

// Tx returns tx for [durable.Kind.EnqueueTx]. It must be a transaction in the
// store's database, at any isolation level.
func (s *Store) Tx(tx pgx.Tx) durable.Tx {
	return transaction{s, func(ctx context.Context, statement string, args []any, read func(rows) error) error {
		if tx == nil {
			return errNilTx
		}
		result, err := tx.Query(ctx, statement, args...)
		if err != nil {
			return err
		}
		defer result.Close()
		return eachRow(result, read)
	}}
}

// SQLTx is [Store.Tx] for a transaction of database/sql.
func (s *Store) SQLTx(tx *sql.Tx) durable.Tx {
	return transaction{s, func(ctx context.Context, statement string, args []any, read func(rows) error) error {
		if tx == nil {
			return errNilTx
		}
		result, err := tx.QueryContext(ctx, statement, args...)
		if err != nil {
			return err
		}
		defer result.Close()
		return eachRow(result, read)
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
	store *Store
	query func(ctx context.Context, statement string, args []any, read func(rows) error) error
}

// Create implements [durable.Tx].
func (t transaction) Create(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	var id int64
	var err error
	outcomes := []durable.Outcome{{Applied: true}}
	if len(writes) == 1 {
		id, err = t.tryEnqueue(ctx, writes[0])
	}
	if id == 0 && err == nil {
		id, outcomes, err = t.enqueue(ctx, writes)
	}
	if err == nil && !slices.ContainsFunc(outcomes, func(o durable.Outcome) bool { return o.Applied }) {
		// The jobs that were found may be unconfirmed, and the caller may write nothing else.
		err = t.query(ctx, t.store.sql.confirm, nil, nil)
	}
	if err != nil {
		return nil, t.store.explain(err)
	}
	t.store.announcer.add(id, writes, outcomes)
	// A job that is newer than the transaction's snapshot can only be read outside it.
	return outcomes, t.store.readRefused(ctx, writes, outcomes)
}

// tryEnqueue serves the usual case. It returns the transaction's id, or 0 if it did nothing.
func (t transaction) tryEnqueue(ctx context.Context, w durable.Write) (id int64, err error) {
	args := []any{[]byte(w.ID), []byte(w.Key), w.Data, []byte(durable.Section(w.Key))}
	err = t.query(ctx, t.store.sql.tryEnqueue, args, func(row rows) error { return row.Scan(&id) })
	return id, err
}

func (t transaction) enqueue(ctx context.Context, writes []durable.Write) (id int64, outcomes []durable.Outcome, err error) {
	all := make([]*durable.Write, len(writes))
	for i := range writes {
		all[i] = &writes[i]
	}
	args := []any{textArray(all, idOf), textArray(all, keyOf), textArray(all, dataOf)}
	err = t.query(ctx, t.store.sql.enqueue, args, func(row rows) error {
		var o durable.Outcome
		err := row.Scan(&o.Applied, &o.Revision, &o.Data, &id)
		outcomes = append(outcomes, o)
		return err
	})
	if err == nil && len(outcomes) != len(writes) {
		err = fmt.Errorf("the server gave %d answers for %d jobs", len(outcomes), len(writes))
	}
	return id, outcomes, err
}

func eachRow(result rows, read func(rows) error) error {
	for result.Next() {
		if err := read(result); err != nil {
			return err
		}
	}
	return result.Err()
}
