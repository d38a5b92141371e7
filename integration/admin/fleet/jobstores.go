package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// nextHolder is how long a read waits for one process before it also asks another with the same store.
const nextHolder = 200 * time.Millisecond

// jobStores is who has which store of jobs. Processes may all share one, or each have its own.
type jobStores struct {
	fleet *Fleet
	// holders has, for each store, the processes that have it, the latest to answer first.
	holders [][]answer[adminapi.Jobs]
	// missed has the processes that did not answer, unless their store is known to be among the others.
	missed []adminapi.Miss
}

func (f *Fleet) jobStores(ctx context.Context) (jobStores, error) {
	counts := readPath(ctx, f, func(p *process) *cache[adminapi.Jobs] { return &p.jobs }, adminapi.PathJobs, nil)
	byStore := make(map[string][]answer[adminapi.Jobs])
	for _, a := range counts.good() {
		store := strings.Join(a.value.Stores, " ")
		byStore[store] = append(byStore[store], a)
		a.update(func(s *state) { s.jobStore = store })
	}
	s := jobStores{fleet: f, missed: slices.Clone(counts.unresolved)}
	for _, store := range slices.Sorted(maps.Keys(byStore)) {
		slices.SortStableFunc(byStore[store], func(a, b answer[adminapi.Jobs]) int { return b.ended.Compare(a.ended) })
		s.holders = append(s.holders, byStore[store])
	}
	for _, a := range counts.all {
		known := a.known()
		if a.err != nil && !isAbsent(a.err) && byStore[known.jobStore] == nil && (known.status == nil || known.status.HasJobs) {
			s.missed = append(s.missed, adminapi.Miss{Process: a.name, Error: errorText(a.err), Uncertain: known.jobStore == ""})
		}
	}
	return s, counts.failure()
}

// keep leaves only the processes whose counts are wanted, and the stores that they have.
func (s jobStores) keep(wanted func(adminapi.Jobs) bool) jobStores {
	all := s.holders
	s.holders = nil
	for _, holders := range all {
		if holders = slices.DeleteFunc(slices.Clone(holders), func(a answer[adminapi.Jobs]) bool { return !wanted(a.value) }); len(holders) > 0 {
			s.holders = append(s.holders, holders)
		}
	}
	return s
}

// eachStore asks all stores at once. An answer names the process that gave it.
func eachStore[T any](ctx context.Context, s jobStores, wait time.Duration, ask func(context.Context, []answer[adminapi.Jobs]) answer[T]) (all answers[T]) {
	var firsts []*process
	for _, holders := range s.holders {
		firsts = append(firsts, holders[0].process)
	}
	for _, a := range gather(ctx, firsts, nil, slices.Repeat([]time.Duration{wait}, len(firsts)), func(ctx context.Context, i int) (answer[T], error) {
		a := ask(ctx, s.holders[i])
		return a, a.err
	}) {
		all.all = append(all.all, answer[T]{process: cmp.Or(a.value.process, a.process), value: a.value.value, err: a.err})
	}
	return all
}

// firstToAnswer asks the processes of one store in turn, without giving up on any that is slow.
func firstToAnswer[A adminapi.Answer](ctx context.Context, holders []answer[adminapi.Jobs], path string, query url.Values) (last answer[A]) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan answer[A], len(holders))
	for asked, answered := 0, 0; answered < len(holders); {
		var next <-chan time.Time
		if asked < len(holders) {
			p := holders[asked].process
			go func() {
				value, err := get[A](ctx, p, path, query)
				arrivals <- answer[A]{process: p, value: value, err: err}
			}()
			asked, next = asked+1, time.After(nextHolder)
		}
		select {
		case last = <-arrivals:
			if answered++; last.err == nil || isRefusal(last.err) {
				return last
			}
		case <-next:
		}
	}
	return last
}

func readStores[A adminapi.Answer](ctx context.Context, s jobStores, path string, query url.Values) answers[A] {
	return eachStore(ctx, s, s.fleet.config.Wait, func(ctx context.Context, holders []answer[adminapi.Jobs]) answer[A] {
		return firstToAnswer[A](ctx, holders, path, query)
	})
}

// changeStores posts a request once in each store that has the kind, through a process that has just answered.
func changeStores[A adminapi.Answer, R any](ctx context.Context, f *Fleet, kind, path string, request R) ([]answer[A], []adminapi.Miss, error) {
	stores, err := f.jobStores(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A kind with no jobs is known only where it is registered.
	if stores = stores.keep(func(j adminapi.Jobs) bool { return j.HasKind(kind) }); len(stores.holders) == 0 {
		return nil, nil, adminapi.Refuse(http.StatusNotFound, "unknown kind %.256q: it has no jobs, and no handler in the processes that answer", kind)
	}
	defer f.forget()
	results := eachStore(ctx, stores, requestTimeout/2, func(ctx context.Context, holders []answer[adminapi.Jobs]) answer[A] {
		live := firstToAnswer[adminapi.Jobs](ctx, holders, adminapi.PathJobs, nil)
		a := answer[A]{process: live.process, err: live.err}
		if a.err == nil {
			a.value, a.err = post[A](ctx, live.process, path, request)
		}
		return a
	})
	return results.good(), append(stores.missed, results.missed()...), results.failure()
}
