package durable

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const (
	sweepEvery = 500 * time.Millisecond
	sweepPage  = 1024
)

// sweeper finds the owned jobs that nobody is working on. It sweeps whenever
// there is a cause to, and once a lease in any case, so that no failure of the
// store can strand a job. It does not sweep on each tick, because in etcd that
// walks the keys of all jobs since the last compaction.
type sweeper struct {
	q        *Queue
	next     time.Time // when to sweep without a cause
	worker   *worker   // as of the last sweep
	sessions []string  // as of the last tick
	held     map[*record]*driver
}

func (sw *sweeper) loop(ctx context.Context) {
	for ok := true; ok; ok = clock.Sleep(ctx, sweepEvery) == nil {
		if s := sw.q.lease.live(); s != nil {
			sw.q.events.backgroundFailure(ctx, errors.Join(sw.sweepIfDue(ctx, s), sw.checkDrivers(ctx)))
		}
	}
}

func (sw *sweeper) sweepIfDue(ctx context.Context, s *session) error {
	q, w := sw.q, sw.q.worker.Load()
	if w != nil {
		live, err := query(ctx, q.store, q.store.Sessions)
		if err != nil {
			return err
		}
		if w != sw.worker || slices.ContainsFunc(sw.sessions, func(id string) bool { return !slices.Contains(live, id) }) {
			sw.next = time.Time{}
		}
		sw.worker, sw.sessions = w, live
	}
	if time.Until(sw.next) > 0 && !q.store.writeMayLand() {
		return nil
	}
	err := sw.sweep(ctx, s, w != nil)
	if err == nil {
		sw.next = time.Now().Add(q.options.Lease)
	}
	return err
}

// sweep hands back the jobs of s that have no driver. If others is set, it also
// frees the jobs of sessions that have ended.
func (sw *sweeper) sweep(ctx context.Context, s *session, others bool) error {
	for _, k := range sw.q.kinds.all() {
		for _, section := range []string{runningSection, heldSection} {
			prefix := k.Name() + section
			if !others {
				prefix += s.id + "."
			}
			if err := sw.sweepPrefix(ctx, s, k, prefix, others); err != nil {
				return err
			}
		}
	}
	return nil
}

func (sw *sweeper) sweepPrefix(ctx context.Context, s *session, k handler, prefix string, others bool) error {
	q := sw.q
	for keys, err := range q.store.pages(ctx, prefix, prefixEnd(prefix), sweepPage) {
		var live []string
		if err == nil && others {
			// Asked after the scan, so that an owner it leaves out has ended rather than not begun.
			live, err = query(ctx, q.store, q.store.Sessions)
		}
		if err != nil {
			return err
		}
		stranded := slices.DeleteFunc(q.events.withoutIgnored(keys), func(key string) bool {
			order, _ := splitKey(key)
			owner, _, _ := strings.Cut(order, ".")
			return owner != s.id && slices.Contains(live, owner)
		})
		err = firstError(len(stranded), func(i int) error { return sw.free(ctx, s, k, stranded[i]) })
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDrivers looks up the key of each job that has not changed here since the
// last tick. If the key is gone the job was canceled or taken over, and its driver is told.
func (sw *sweeper) checkDrivers(ctx context.Context) error {
	before := sw.held
	sw.held = sw.q.drivers.owned()
	sections := map[string]map[string]*record{} // by kind, section and owner, then by key
	for r := range sw.held {
		if before[r] != nil {
			section := r.Kind + r.section() + r.Owner
			if sections[section] == nil {
				sections[section] = map[string]*record{}
			}
			sections[section][r.key()] = r
		}
	}
	for _, unseen := range sections {
		wanted := slices.Sorted(maps.Keys(unseen))
		for keys, err := range sw.q.store.pages(ctx, wanted[0], after(wanted[len(wanted)-1]), sweepPage) {
			if err != nil {
				return err
			}
			for _, key := range keys {
				delete(unseen, key)
			}
		}
		for _, r := range unseen {
			sw.held[r].outdate(r)
		}
	}
	return nil
}

// free makes a stranded job wait for a worker again. Its error is the store's.
func (sw *sweeper) free(ctx context.Context, s *session, k handler, key string) error {
	_, id := splitKey(key)
	d := sw.q.drive(k, id, &shift{ctx: ctx}, s)
	if d == nil {
		return nil
	}
	defer d.release()
	if found, err := d.load(key); !found {
		return err
	}
	if _, err := d.adopt(); !errors.Is(err, ErrUnreadable) {
		return err
	}
	return nil
}
