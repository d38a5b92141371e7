package durable

import (
	"cmp"
	"context"
)

const migratePage = 1024

// migration files the failed and canceled jobs of format 1 under their own
// states. Format 1 keeps all finished jobs in one section of the index, which
// format 2 counts as succeeded. Jobs that did succeed are not rewritten, since
// that could double the size of an etcd cluster until its next compaction.
type migration struct {
	store   *storage
	kinds   *kindSet
	cursors map[string]string // by kind, the key from which to go on
}

// step looks at one page of each kind, and reports whether there may be more.
func (m *migration) step(ctx context.Context) (more bool, err error) {
	for _, k := range m.kinds.all() {
		prefix := k.Name() + format1FinishedSection
		keys, err := m.store.scan(ctx, cmp.Or(m.cursors[k.Name()], prefix), prefixEnd(prefix), migratePage)
		if err != nil {
			return true, err
		}
		if len(keys) == 0 {
			continue
		}
		err = firstError(len(keys), func(i int) error { return m.move(ctx, keys[i]) })
		if err != nil {
			return true, err
		}
		m.cursors[k.Name()] = after(keys[len(keys)-1])
		more = more || len(keys) == migratePage
	}
	return more, nil
}

func (m *migration) move(ctx context.Context, key string) error {
	r, err := m.store.readKey(ctx, key)
	if r == nil || r.State == Succeeded {
		return err
	}
	_, err = m.store.swap(ctx, r, r.successor())
	return err
}
