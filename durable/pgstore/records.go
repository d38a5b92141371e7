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
	wanted := make([][]byte, len(ids))
	for i, id := range ids {
		wanted[i] = []byte(id)
	}
	records := make([]durable.Record, len(ids))
	return records, s.transact(ctx, s.work, func(b *pgx.Batch) {
		b.Queue(s.sql.get, wanted).Query(func(rows pgx.Rows) error {
			var place int64
			var r durable.Record
			_, err := pgx.ForEachRow(rows, []any{&place, &r.Revision, &r.Data}, func() error {
				records[place-1] = r
				return nil
			})
			return err
		})
	})
}

// columns holds writes as the arrays that the schema's functions take.
type columns struct {
	ids, keys, data [][]byte
	revisions       []int64
}

func (c *columns) add(w durable.Write) {
	c.ids, c.keys = append(c.ids, []byte(w.ID)), append(c.keys, []byte(w.Key))
	c.data, c.revisions = append(c.data, w.Data), append(c.revisions, w.Revision)
}

// split sorts the writes by id, which is the order in which every writer locks rows.
func split(writes []durable.Write) (inserts, updates, deletes columns) {
	writes = slices.Clone(writes)
	slices.SortFunc(writes, func(a, b durable.Write) int { return strings.Compare(a.ID, b.ID) })
	for _, w := range writes {
		switch {
		case w.Data == nil:
			deletes.add(w)
		case w.Revision == 0:
			inserts.add(w)
		default:
			updates.add(w)
		}
	}
	return inserts, updates, deletes
}

// Commit implements [durable.Store]. It does not wait for an open transaction that
// has enqueued one of the ids: it refuses that write and applies the others.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	inserts, updates, deletes := split(writes)
	var revision int64
	var written, deleted [][]byte
	err := s.transact(ctx, s.work, func(b *pgx.Batch) {
		b.Queue(commitDurably)
		if len(deletes.ids) > 0 {
			b.Queue(s.sql.remove, deletes.ids, deletes.revisions).QueryRow(into(&deleted))
			// The deletions give up their locks first, since the updates start again from the lowest id.
			b.Queue("COMMIT AND CHAIN")
			b.Queue(commitDurably)
		}
		b.Queue(s.sql.write, inserts.ids, inserts.keys, inserts.data, updates.ids, updates.revisions, updates.keys, updates.data).
			QueryRow(into(&revision, &written))
	})
	if err != nil {
		return nil, err
	}
	outcomes := outcomesOf(writes, append(written, deleted...), revision)
	s.announcer.add(committed, writes, outcomes)
	return outcomes, s.readRefused(ctx, writes, outcomes)
}

func outcomesOf(writes []durable.Write, appliedIDs [][]byte, revision int64) []durable.Outcome {
	all := len(appliedIDs) == len(writes)
	applied := map[string]bool{}
	if !all {
		for _, id := range appliedIDs {
			applied[string(id)] = true
		}
	}
	outcomes := make([]durable.Outcome, len(writes))
	for i, w := range writes {
		outcomes[i].Applied = all || applied[w.ID]
		if outcomes[i].Applied && w.Data != nil {
			outcomes[i].Revision = revision
		}
	}
	return outcomes
}

// readRefused fills in the current record for each refused write that has none yet.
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
	records, err := s.Get(ctx, ids)
	for i, r := range records {
		outcomes[places[i]].Record = r
	}
	return err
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

// Count implements [durable.Store].
func (s *Store) Count(ctx context.Context, from, to string) (int, error) {
	return queryRow[int](ctx, s, s.sql.count, []byte(from), []byte(to))
}

// Totals implements [durable.Store]. It is exact.
func (s *Store) Totals(ctx context.Context) (map[string]int, error) {
	totals := map[string]int{}
	return totals, s.transact(ctx, s.work, func(b *pgx.Batch) {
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
