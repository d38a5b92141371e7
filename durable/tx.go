package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// Tx is a transaction of the caller's, in the database of the queue's store. The
// package pgstore makes one of a pgx.Tx or a *sql.Tx.
type Tx interface {
	// Create is [Store.Commit] for writes of new records, which take effect only if
	// the transaction commits. A refused write must leave the transaction usable.
	// An applied one needs no revision.
	Create(ctx context.Context, writes []Write) ([]Outcome, error)
}

var errIDLocked = errors.New("a transaction that is still open has enqueued this id: try again when it has ended")

// EnqueueTx is [Kind.Enqueue] as a part of tx: the job exists if and only if tx
// commits. A known id leaves tx usable, also if the error is [ErrConflict]. If
// another open transaction has enqueued the id, EnqueueTx waits for its end.
// No [Enqueued] event is sent, since the queue does not learn whether tx commits.
func (k *Kind[In, Out]) EnqueueTx(ctx context.Context, tx Tx, id string, in In) error {
	sub, err := k.submit(ctx, Item[In]{ID: id, Input: in})
	if err != nil {
		return err
	}
	refusals, err := k.enqueueTx(ctx, tx, []*submission{sub})
	if len(refusals) > 0 {
		return refusals[0]
	}
	return jobError(id, err)
}

// EnqueueManyTx is [Kind.EnqueueMany] as a part of tx, like [Kind.EnqueueTx].
func (k *Kind[In, Out]) EnqueueManyTx(ctx context.Context, tx Tx, items []Item[In]) error {
	subs, err := k.submitAll(ctx, items)
	if err != nil {
		return err
	}
	refusals, err := k.enqueueTx(ctx, tx, subs)
	if len(refusals) > 0 {
		return fmt.Errorf("%d of %d jobs were refused, and the others are in the transaction: %w", len(refusals), len(items), refusals[0])
	}
	return err
}

// enqueueTx returns an error for each job whose id belongs to another.
func (k *Kind[In, Out]) enqueueTx(ctx context.Context, tx Tx, subs []*submission) (refusals []error, _ error) {
	if tx == nil {
		return nil, errors.New("the transaction is nil")
	}
	if err := k.q.life.begin(ctx); err != nil {
		return nil, err
	}
	k.q.life.chores.Done() // the transaction is the caller's, so Close does not wait for it
	// Two transactions that enqueue the same ids cannot deadlock if both go in order.
	slices.SortStableFunc(subs, func(a, b *submission) int { return strings.Compare(a.fresh.ID, b.fresh.ID) })
	for len(subs) > 0 {
		writes := k.q.store.nextWrites(subs)
		outcomes, err := tx.Create(ctx, writes)
		if err != nil {
			return nil, err
		}
		for i, outcome := range outcomes {
			if err := subs[i].checkRepeat(outcome); err != nil {
				refusals = append(refusals, jobError(subs[i].fresh.ID, err))
			}
		}
		subs = subs[len(writes):]
	}
	return refusals, nil
}

// nextWrites encodes as many of the sorted jobs as make one batch, which names no id twice.
func (s *storage) nextWrites(subs []*submission) []Write {
	var writes []Write
	bytes := 0
	for i, sub := range subs {
		if i == maxBatch || bytes >= maxBatchBytes || i > 0 && sub.fresh.ID == writes[i-1].ID {
			break
		}
		w := s.newWrite(nil, sub.fresh)
		writes, bytes = append(writes, w), bytes+len(w.Data)
	}
	return writes
}

// checkRepeat returns an error if the job's write was refused for another job.
// A job that has been pruned since it refused the write counts as the same.
func (sub *submission) checkRepeat(outcome Outcome) error {
	if outcome.Applied {
		return nil
	}
	stored, err := parse(sub.fresh.ID, outcome.Record)
	if stored == nil {
		return err
	}
	return sub.matches(stored)
}

// lockedOut reports whether a new record was refused although its id is free,
// which is how a store says that an open transaction has enqueued it.
func lockedOut(w Write, outcome Outcome) bool {
	return !outcome.Applied && w.Data != nil && w.Revision == 0 && outcome.Revision == 0
}

// awaitTransaction sends a write that was locked out again until it is decided.
// Such writes have batches of their own, so that they slow no other job.
func (s *storage) awaitTransaction(ctx context.Context, w Write) (Outcome, error) {
	var delay pollDelay
	for began := time.Now(); time.Since(began) < requestTimeout; {
		if clock.Sleep(ctx, delay.next()) != nil {
			return Outcome{}, errs.After(errs.Ended(ctx), errIDLocked)
		}
		outcome, err := withRetries(ctx, func() (Outcome, error) { return s.lockedCommits.call(ctx, w.ID, len(w.Data), w) })
		if err != nil || !lockedOut(w, outcome) {
			return outcome, err
		}
	}
	return Outcome{}, errIDLocked
}
