package pgstore

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/durable"
)

// Get implements [durable.Store].
func (s *Store) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	records := make([]durable.Record, len(ids))
	return records, s.request(ctx, func(b *pgx.Batch) { s.queueGet(b, ids, records) })
}

// GetConfirmed implements [durable.Confirmer]. A commit that gave up waiting for a
// synchronous standby can be read, though a fail-over would undo it. So this read
// ends with a commit that waits for the standby again.
func (s *Store) GetConfirmed(ctx context.Context, ids []string) ([]durable.Record, error) {
	defer s.announcer.wake() // which removes the row that this adds
	records := make([]durable.Record, len(ids))
	return records, s.request(ctx, func(b *pgx.Batch) {
		b.Queue(beginWriting)
		s.queueGet(b, ids, records)
		b.Queue(s.sql.confirm)
	})
}

func (s *Store) queueGet(b *pgx.Batch, ids []string, records []durable.Record) {
	b.Queue(s.sql.get, binaryArray(ids, func(id string) string { return id })).Query(func(rows pgx.Rows) error {
		var place int64
		var r durable.Record
		_, err := pgx.ForEachRow(rows, []any{&place, &r.Revision, &r.Data}, func() error {
			records[place-1] = r
			return nil
		})
		return err
	})
}

func idOf(w *durable.Write) string         { return w.ID }
func keyOf(w *durable.Write) string        { return w.Key }
func dataOf(w *durable.Write) []byte       { return w.Data }
func sectionOf(w *durable.Write) string    { return durable.Section(w.Key) }
func oldSectionOf(w *durable.Write) string { return durable.Section(w.OldKey) }

func revisionsOf(writes []*durable.Write) []int64 {
	revisions := make([]int64, len(writes))
	for i, w := range writes {
		revisions[i] = w.Revision
	}
	return revisions
}

// split sorts the writes by id, which is the order in which every writer locks rows.
func split(writes []durable.Write) (inserts, updates, deletes []*durable.Write) {
	for i := range writes {
		switch w := &writes[i]; {
		case w.Data == nil:
			deletes = append(deletes, w)
		case w.Revision == 0:
			inserts = append(inserts, w)
		default:
			updates = append(updates, w)
		}
	}
	for _, part := range [][]*durable.Write{inserts, updates, deletes} {
		slices.SortFunc(part, func(a, b *durable.Write) int { return strings.Compare(a.ID, b.ID) })
	}
	return inserts, updates, deletes
}

// Commit implements [durable.Store]. It does not wait for an open transaction that
// has enqueued one of the ids: it refuses that write and applies the others.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	inserts, updates, deletes := split(writes)
	var revision int64
	var written, deleted appliedIDs
	err := s.request(ctx, func(b *pgx.Batch) {
		b.Queue(beginWriting)
		if len(deletes) > 0 {
			b.Queue(s.sql.remove, binaryArray(deletes, idOf), revisionsOf(deletes)).QueryRow(into(&deleted.all, &deleted.ids))
			// The deletions give up their locks first, since the updates start again from the lowest id.
			b.Queue("COMMIT AND CHAIN")
			b.Queue(beginWriting)
		}
		if len(inserts) > 0 {
			b.Queue(s.sql.lock)
		}
		b.Queue(s.sql.write,
			binaryArray(inserts, idOf), binaryArray(inserts, keyOf), binaryArray(inserts, dataOf),
			binaryArray(updates, idOf), revisionsOf(updates), binaryArray(updates, keyOf), binaryArray(updates, dataOf),
			binaryArray(updates, oldSectionOf), binaryArray(updates, sectionOf),
		).QueryRow(into(&revision, &written.all, &written.ids))
	})
	if err != nil {
		return nil, err
	}
	outcomes := make([]durable.Outcome, len(writes))
	wasWritten, wasDeleted := written.contains(), deleted.contains()
	for i, w := range writes {
		switch {
		case w.Data == nil:
			outcomes[i].Applied = wasDeleted(w.ID)
		case wasWritten(w.ID):
			outcomes[i].Applied, outcomes[i].Revision = true, revision
		}
	}
	s.announcer.add(committed, writes, outcomes)
	return outcomes, s.readRefused(ctx, writes, outcomes)
}

// appliedIDs says which writes of a statement were applied. Usually all were, and the server lists none.
type appliedIDs struct {
	all bool
	ids [][]byte
}

func (a appliedIDs) contains() func(id string) bool {
	set := make(map[string]bool, len(a.ids))
	for _, id := range a.ids {
		set[string(id)] = true
	}
	return func(id string) bool { return a.all || set[id] }
}

// readRefused fills in the current record for each refused write that has none yet.
// The queue takes a refusal for proof that the record is stored.
func (s *Store) readRefused(ctx context.Context, writes []durable.Write, outcomes []durable.Outcome) error {
	var places []int
	var ids []string
	for i, o := range outcomes {
		if !o.Applied && o.Revision == 0 {
			places, ids = append(places, i), append(ids, writes[i].ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	records, err := s.GetConfirmed(ctx, ids)
	for i, r := range records {
		outcomes[places[i]].Record = r
	}
	return err
}

// DeleteKeys implements [durable.KeyDeleter].
func (s *Store) DeleteKeys(ctx context.Context, keys []string) error {
	defer s.announcer.wake() // which adds up the totals
	return s.request(ctx, func(b *pgx.Batch) {
		b.Queue(beginWriting)
		b.Queue(useIndex)
		b.Queue(s.sql.removeKeys, binaryArray(keys, func(key string) string { return key }))
	})
}

// IDs implements [durable.Store].
func (s *Store) IDs(ctx context.Context, from string, limit int) ([]string, error) {
	ids, err := queryRow[[][]byte](ctx, s, s.sql.ids, []byte(from), limit)
	return asStrings(ids), err
}

// Scan implements [durable.Store].
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	keys, err := queryRow[[][]byte](ctx, s, s.sql.scan, []byte(from), []byte(to), limit)
	return asStrings(keys), err
}

func asStrings(values [][]byte) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = string(v)
	}
	return texts
}

// shortHead bounds the keys at the beginning of a section that Count reads so as not to read the rest.
const shortHead = 20_000

// Count implements [durable.Store]. Pruning asks for all of a section but its first
// keys, which is the section's total less those.
func (s *Store) Count(ctx context.Context, from, to string) (int, error) {
	if section := durable.Section(from); strings.Count(section, "/") == 2 && to == section[:len(section)-1]+string('/'+1) {
		return queryRow[int](ctx, s, s.sql.countRest, []byte(from), []byte(to), []byte(section), shortHead)
	}
	return queryRow[int](ctx, s, s.sql.count, []byte(from), []byte(to))
}

// Totals implements [durable.Store]. It is exact.
func (s *Store) Totals(ctx context.Context) (map[string]int, error) {
	totals := map[string]int{}
	return totals, s.request(ctx, func(b *pgx.Batch) {
		b.Queue(s.sql.totals).Query(func(rows pgx.Rows) error {
			var section []byte
			var jobs int
			_, err := pgx.ForEachRow(rows, []any{&section, &jobs}, func() error {
				totals[string(section)] = jobs
				return nil
			})
			return err
		})
	})
}
