package sqlitestore

import (
	"context"
	"database/sql"

	"github.com/resilient/resilient/durable"
)

// Each commit updates the table totals. A file of layout 1 has jobs that it does
// not count, and a process that opened the file before its migration may write
// more. Either leaves counter.counted behind counter.revision, and Totals then
// counts the jobs again.

// Totals implements [durable.Store].
func (s *Store) Totals(ctx context.Context) (totals map[string]int, err error) {
	err = s.use(ctx, s.readers, func(c *connection) error {
		return c.transaction("BEGIN", func() (err error) {
			totals, err = c.totals()
			return err
		})
	})
	if totals != nil || err != nil {
		return totals, err
	}
	err = s.write(ctx, func(c *connection) (err error) {
		if err := c.recount(); err != nil {
			return err
		}
		totals, err = c.totals()
		return err
	})
	return totals, err
}

// totals returns nil if they are out of date.
func (c *connection) totals() (map[string]int, error) {
	var current bool
	if err := c.row("SELECT counted = revision FROM counter", nil, &current); err != nil || !current {
		return nil, err
	}
	totals := map[string]int{}
	return totals, c.rows("SELECT section, keys FROM totals WHERE keys > 0", nil, func(rows *sql.Rows) error {
		var section string
		var keys int
		err := rows.Scan(&section, &keys)
		totals[section] = keys
		return err
	})
}

// recount skips from section to section, and lets SQLite count each in its index.
func (c *connection) recount() error {
	if _, err := c.exec("DELETE FROM totals"); err != nil {
		return err
	}
	for from := ""; ; {
		first, err := c.column("SELECT key FROM jobs WHERE key >= ? ORDER BY key LIMIT 1", from)
		if err != nil {
			return err
		}
		if len(first) == 0 {
			_, err = c.exec("UPDATE counter SET counted = revision")
			return err
		}
		section := durable.Section(first[0])
		from = section + "\xff"
		if _, err := c.exec("INSERT INTO totals SELECT ?1, count(*) FROM jobs WHERE key >= ?1 AND key < ?2", section, from); err != nil {
			return err
		}
	}
}

func (c *connection) addToTotals(writes []durable.Write, outcomes []durable.Outcome) error {
	changes := map[string]int{}
	for i, w := range writes {
		if outcomes[i].Applied && w.Revision != 0 {
			changes[durable.Section(w.OldKey)]--
		}
		if outcomes[i].Applied && w.Data != nil {
			changes[durable.Section(w.Key)]++
		}
	}
	for section, change := range changes {
		if _, err := c.exec("INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET keys = keys + ?2", section, change); err != nil {
			return err
		}
	}
	return nil
}
