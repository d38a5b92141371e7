package durable

import (
	"context"
	"time"
)

// Store keeps records and sessions for a [Queue], which holds all the retry
// logic. The package storetest checks an implementation.
//
// A record is bytes under an id, and has one key in an index. Ids and keys are
// ordered by their bytes. Every method is safe for concurrent use, gives up when
// its context ends, and sees all that was acknowledged before it began.
type Store interface {
	// Get returns a record for each id, in order. A missing one has revision 0.
	Get(ctx context.Context, ids []string) ([]Record, error)
	// Commit applies each write whose revision is still current, durably, and
	// returns an outcome for each, in order. The ids differ. A write is atomic;
	// the batch need not be. After an error any of them may have been applied,
	// or may yet be. A refusal rests only on writes that cannot be lost, since the
	// queue takes its own earlier write in one for a success. A new record whose id
	// an open [Tx] holds is refused, with revision 0, and the queue sends it again.
	Commit(ctx context.Context, writes []Write) ([]Outcome, error)

	// IDs returns the first limit ids that are not below from.
	IDs(ctx context.Context, from string, limit int) ([]string, error)
	// Scan returns the first limit index keys in [from, to), as of one moment.
	Scan(ctx context.Context, from, to string, limit int) ([]string, error)
	// Count returns the number of index keys in [from, to).
	Count(ctx context.Context, from, to string) (int, error)
	// Totals returns the number of index keys in each [Section] that has any. Its
	// cost must not grow with their number, except on the first call. It may lag
	// the latest writes by a moment.
	Totals(ctx context.Context) (map[string]int, error)
	// Watch calls wake soon after a key with one of the prefixes is added, until
	// ctx ends. It is a hint: it may call too often, or miss one. wake is quick.
	Watch(ctx context.Context, prefixes []string, wake func())

	// OpenSession starts a session that lasts at least ttl from now and from each
	// renewal. Its id is letters and digits, and was never used before.
	OpenSession(ctx context.Context, ttl time.Duration) (id string, err error)
	// RenewSession extends a session, or returns [ErrSessionLost].
	RenewSession(ctx context.Context, id string) error
	// CloseSession ends a session now. It is no error if it has ended already.
	CloseSession(ctx context.Context, id string) error
	// Sessions lists the sessions that have not ended. One that it has left out
	// can never be renewed.
	Sessions(ctx context.Context) ([]string, error)
}

// Confirmer is a [Store] whose reads may show a write that it could still lose, such
// as one that a synchronous standby has not confirmed.
type Confirmer interface {
	Store
	// GetConfirmed is [Store.Get], but fails unless no write that could be read by then
	// can be lost. The queue uses it before it tells a caller that a job has finished,
	// or that a change had been made already.
	GetConfirmed(ctx context.Context, ids []string) ([]Record, error)
}

// KeyDeleter is a [Store] that deletes records without their being read, which makes
// pruning cheaper. A finished job's key holds the time of its end, and so stands in
// for its revision.
type KeyDeleter interface {
	Store
	// DeleteKeys deletes the records that have these index keys now. It may pass over
	// one that is being written.
	DeleteKeys(ctx context.Context, keys []string) error
}

// Record is a stored job, as a [Store] sees it.
type Record struct {
	// Revision is above that of every earlier write to the id, even across a deletion.
	Revision int64
	Data     []byte
}

// Write is a compare-and-swap of one record together with its index key.
type Write struct {
	ID       string
	Revision int64  // what the record's must be; 0 if it must not exist
	Data     []byte // nil deletes the record
	OldKey   string // the record's index key now; empty for a new record
	Key      string // its index key afterwards; empty for a deletion
	// Unwatched means that no queue watches for Key, so the store need wake nobody.
	Unwatched bool
}

// Outcome is what became of a [Write].
type Outcome struct {
	Applied bool
	// Record holds the new revision if the write stored data, and the current
	// record if the write was refused.
	Record
}
