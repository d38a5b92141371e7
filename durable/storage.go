package durable

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

const (
	requestTimeout = 5 * time.Second
	// A failed request is sent again for resendFor, which outlasts an election in etcd.
	resendFor   = 2 * time.Second
	resendEvery = 100 * time.Millisecond
	// lastWriteTimeout is how long a write may take after the caller's context has ended.
	lastWriteTimeout = 2 * time.Second
)

// storage is a Store as the queue uses it: it deals in parsed records, groups
// requests, gives each a deadline and sends it again if it fails.
type storage struct {
	Store
	guard   *guard.Guard
	events  *reporter
	gets    batcher[string, Record]
	commits batcher[Write, Outcome]
	// confirmedGets has no sender unless the store is a Confirmer.
	confirmedGets batcher[string, Record]
	// lockedCommits are the writes that wait for a caller's transaction.
	lockedCommits batcher[Write, Outcome]
	abort         func() // ends the batches in flight, and all later ones

	name            string // random: it makes the ids of writes unique
	sequence        atomic.Uint64
	lastFailedWrite atomic.Pointer[time.Time] // when a write last failed
	checks          *rate.Limiter             // of checkStaleKey
	hints           hints

	// A full disk fails only writes, so the two are watched apart.
	reads, writes outage
	maxOutage     time.Duration
}

func newStorage(store Store, maxOutage time.Duration, g *guard.Guard, events *reporter) *storage {
	s := &storage{Store: store, guard: g, events: events, name: rand.Text()[:12], maxOutage: maxOutage, checks: rate.NewLimiter(50, 256)}
	var ctx context.Context
	ctx, s.abort = context.WithCancel(context.Background())
	s.gets.send = sender(ctx, g, &s.reads, store.Get)
	s.commits.send = sender(ctx, g, &s.writes, store.Commit)
	s.lockedCommits.send = s.commits.send
	if c, ok := store.(Confirmer); ok {
		s.confirmedGets.send = sender(ctx, g, &s.writes, c.GetConfirmed)
	}
	return s
}

func sender[In, Out any](ctx context.Context, g *guard.Guard, o *outage, send func(context.Context, []In) ([]Out, error)) func([]In) ([]Out, error) {
	return func(ins []In) ([]Out, error) {
		return callStore(ctx, g, o, func(ctx context.Context) ([]Out, error) {
			outs, err := send(ctx, ins)
			if err == nil && len(outs) != len(ins) {
				err = fmt.Errorf("the store gave %d answers to %d requests", len(outs), len(ins))
			}
			return outs, err
		})
	}
}

// callStore makes one request of the store.
func callStore[T any](ctx context.Context, g *guard.Guard, o *outage, request func(context.Context) (T, error)) (v T, err error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = guarded(g, "a job store", func() error {
		v, err = request(limited)
		return err
	})
	if ctx.Err() == nil {
		o.note(err)
	}
	return v, err
}

// withRetries repeats a request that fails: at least once, and for resendFor unless
// the store is full.
func withRetries[T any](ctx context.Context, request func() (T, error)) (T, error) {
	began := time.Now()
	v, err := request()
	for first := true; err != nil && (first || time.Since(began) < resendFor && !errors.Is(err, ErrStoreFull)); first = false {
		earlier := err
		if clock.Sleep(ctx, resendEvery) == nil {
			v, err = request()
		}
		if err != nil && ctx.Err() != nil {
			return v, errs.After(errs.Ended(ctx), earlier)
		}
	}
	return v, err
}

// query is callStore for a read, repeated if it fails.
func query[T any](ctx context.Context, s *storage, request func(context.Context) (T, error)) (T, error) {
	return withRetries(ctx, func() (T, error) { return callStore(ctx, s.guard, &s.reads, request) })
}

func (s *storage) get(ctx context.Context, id string) (Record, error) {
	return withRetries(ctx, func() (Record, error) { return s.gets.call(ctx, id, len(id), id) })
}

// read returns nil for a missing record.
func (s *storage) read(ctx context.Context, id string) (*record, error) {
	stored, err := s.get(ctx, id)
	if err != nil {
		return nil, err
	}
	return parseAs(id, stored, s.confirmedGets.send == nil)
}

// getConfirmed is get for a record on which an acknowledgement will rest.
func (s *storage) getConfirmed(ctx context.Context, id string) (Record, error) {
	if s.confirmedGets.send == nil {
		return s.get(ctx, id)
	}
	return withRetries(ctx, func() (Record, error) { return s.confirmedGets.call(ctx, id, len(id), id) })
}

func (s *storage) readConfirmed(ctx context.Context, id string) (*record, error) {
	stored, err := s.getConfirmed(ctx, id)
	if err != nil {
		return nil, err
	}
	return parseAs(id, stored, true)
}

func parseAs(id string, stored Record, confirmed bool) (*record, error) {
	r, err := parse(id, stored)
	if r != nil {
		r.confirmed = confirmed
	}
	return r, err
}

// readKey reads the job that an index key names. It returns nil if that has left
// the key, or is unreadable, which it reports. Its error is the store's.
func (s *storage) readKey(ctx context.Context, key string) (*record, error) {
	_, id := splitKey(key)
	r, err := s.read(ctx, id)
	if err == nil && (r == nil || r.key() != key) {
		r, err = nil, s.checkStaleKey(ctx, key, r)
	}
	if errors.Is(err, ErrUnreadable) {
		s.events.unreadableKey(key, err)
		return nil, nil
	}
	return r, err
}

// checkStaleKey checks an index key whose record r is missing or has another key.
// Nearly always the job has just changed and the key is gone, so the checks are
// rate limited. If the key is still there, the error is [ErrUnreadable].
func (s *storage) checkStaleKey(ctx context.Context, key string, r *record) error {
	allowed := s.checks.Allow()
	if !allowed {
		return nil
	}
	if keys, err := s.scan(ctx, key, after(key), 1); len(keys) == 0 {
		return err
	}
	_, id := splitKey(key)
	again, err := s.read(ctx, id)
	if err != nil || (again == nil) != (r == nil) || r != nil && again.revision != r.revision {
		return err
	}
	return fmt.Errorf("%w: it is damaged: no record agrees with its index key", ErrUnreadable)
}

// swap replaces previous, or nothing, with next. It returns the record that is
// current then: next itself if the write was applied. After an error it may be
// called again with the same arguments.
func (s *storage) swap(ctx context.Context, previous, next *record) (*record, error) {
	w := s.newWrite(previous, next)
	outcome, err := s.commit(ctx, w)
	if err != nil {
		return nil, err
	}
	if !outcome.Applied {
		if current, err := parseAs(next.ID, outcome.Record, true); current == nil || current.Write != next.Write {
			return current, err
		}
	}
	next.revision, next.confirmed = outcome.Revision, true
	return next, nil
}

// newWrite returns the write that replaces previous, or nothing, with next.
func (s *storage) newWrite(previous, next *record) Write {
	if next.Write == "" {
		next.Write = s.name + strconv.FormatUint(s.sequence.Add(1), 36)
	}
	w := Write{ID: next.ID, Data: next.encode(), Key: next.key(), Unwatched: next.section() != waitingSection}
	if previous != nil {
		w.Revision, w.OldKey = previous.revision, previous.key()
	}
	return w
}

// remove deletes r unless it has changed.
func (s *storage) remove(ctx context.Context, r *record) error {
	_, err := s.commit(ctx, Write{ID: r.ID, Revision: r.revision, OldKey: r.key()})
	return err
}

func (s *storage) commit(ctx context.Context, w Write) (Outcome, error) {
	outcome, err := withRetries(ctx, func() (Outcome, error) { return s.commits.call(ctx, w.ID, len(w.Data), w) })
	if err == nil && lockedOut(w, outcome) {
		outcome, err = s.awaitTransaction(ctx, w)
	}
	if err != nil {
		s.lastFailedWrite.Store(new(time.Now()))
	}
	return outcome, err
}

// writeMayLand reports whether a write failed so recently that the store may yet apply it.
func (s *storage) writeMayLand() bool {
	t := s.lastFailedWrite.Load()
	return t != nil && time.Since(*t) < 2*requestTimeout
}

func (s *storage) scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	return query(ctx, s, func(ctx context.Context) ([]string, error) { return s.Scan(ctx, from, to, limit) })
}

// pages yields the index keys in [from, to), size at a time. An error is the last item.
func (s *storage) pages(ctx context.Context, from, to string, size int) iter.Seq2[[]string, error] {
	return paged(from, size, func(from string) ([]string, error) { return s.scan(ctx, from, to, size) })
}

func paged(from string, size int, fetch func(from string) ([]string, error)) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for more := true; more; {
			page, err := fetch(from)
			more = err == nil && len(page) == size
			if more {
				from = after(page[size-1])
			}
			if err == nil && len(page) == 0 || !yield(page, err) {
				return
			}
		}
	}
}

// down returns the store's error if it has been failing for longer than a caller should wait.
func (s *storage) down() error {
	if err := s.writes.lasting(s.maxOutage); err != nil {
		return err
	}
	return s.reads.lasting(s.maxOutage)
}
