package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

var errNoAnswer = errors.New("it has not answered in time")

// answer is what one process said.
type answer[T any] struct {
	*process
	value T
	err   error
	ended time.Time // when it came, if it was read
}

// answers has one answer for each process, by name.
type answers[T any] struct {
	all        []answer[T]
	unresolved []adminapi.Miss
}

type sentKey struct{}

// markSent tells the gather of ctx that a change is on its way to the process.
func markSent(ctx context.Context) {
	if sent, ok := ctx.Value(sentKey{}).(*atomic.Bool); ok {
		sent.Store(true)
	}
}

// gather asks all processes at once. Once one has answered, process i is waited
// for until patience[i] has passed with no further answer. So a process that hangs
// costs little, while a fleet or a network that is slow as a whole is heard out.
// The wait for the first answer ends with timeout, which may be nil.
func gather[T any](ctx context.Context, processes []*process, timeout <-chan time.Time, patience []time.Duration, ask func(context.Context, int) (T, error)) []answer[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type arrival struct {
		i int
		answer[T]
	}
	all, sent := make([]answer[T], len(processes)), make([]atomic.Bool, len(processes))
	arrivals := make(chan arrival, len(processes))
	for i, p := range processes {
		all[i] = answer[T]{process: p, err: errNoAnswer}
		go func() {
			value, err := ask(context.WithValue(ctx, sentKey{}, &sent[i]), i)
			arrivals <- arrival{i, answer[T]{process: p, value: value, err: err}}
		}()
	}
	pending, answered := slices.Clone(patience), false
	for len(pending) > 0 && slices.Max(pending) > 0 {
		if answered {
			timeout = time.After(slices.Max(pending))
		}
		select {
		case a := <-arrivals:
			all[a.i], pending[a.i] = a.answer, 0
			answered = answered || a.err == nil || isRefusal(a.err)
		case <-timeout:
			pending = nil
		}
	}
	cancel() // first, so that no change is sent after it was reported as unsent
	for i := range all {
		if errors.Is(all[i].err, errNoAnswer) && sent[i].Load() {
			all[i].err = uncertainError{errNoAnswer}
		}
	}
	return all
}

// askAll is gather with the same patience for every process, but less for one that
// is known to be unreachable.
func askAll[T any](ctx context.Context, processes []*process, patience time.Duration, ask func(context.Context, *process) (T, error)) []answer[T] {
	each := slices.Repeat([]time.Duration{patience}, len(processes))
	for i, p := range processes {
		if p.known().failing {
			each[i] = p.fleet.config.Wait / 4
		}
	}
	return gather(ctx, processes, nil, each, func(ctx context.Context, i int) (T, error) {
		return ask(ctx, processes[i])
	})
}

// distinct keeps one answer of a process that has several addresses.
func distinct[T any](all []answer[T]) []answer[T] {
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(a answer[T]) bool {
		instance := a.known().instance
		if a.err != nil {
			return false
		}
		again := seen[instance]
		seen[instance] = true
		return again
	})
}

// good returns the answers that are no errors.
func (as answers[T]) good() []answer[T] {
	return slices.DeleteFunc(slices.Clone(as.all), func(a answer[T]) bool { return a.err != nil })
}

// missed returns the processes that failed. One that lacks what was asked about has not.
func (as answers[T]) missed() []adminapi.Miss {
	missed := slices.Clone(as.unresolved)
	for _, a := range as.all {
		if a.err != nil && !isAbsent(a.err) {
			missed = append(missed, adminapi.Miss{Process: a.name, Error: errorText(a.err), Uncertain: isUncertain(a.err)})
		}
	}
	return missed
}

// failure returns an error unless some answer is good, or nobody was asked. It has the
// processes' status if some refused and none may have made a change. It says that a
// thing does not exist only if every process does.
func (as answers[T]) failure() error {
	const most = 10
	if len(as.good()) > 0 || len(as.all)+len(as.unresolved) == 0 {
		return nil
	}
	var (
		lines  []string
		status int
	)
	for _, miss := range as.unresolved {
		lines = append(lines, miss.Error)
	}
	for _, a := range as.all {
		lines = append(lines, a.name+": "+errorText(a.err))
		if isRefusal(a.err) && (status == 0 || status == http.StatusNotFound) {
			status = adminapi.StatusOf(a.err)
		}
	}
	some := func(holds func(error) bool) bool {
		return slices.ContainsFunc(as.all, func(a answer[T]) bool { return holds(a.err) })
	}
	if len(as.unresolved) == 0 && (len(as.all) == 1 || !some(func(err error) bool { return !isRefusal(err) || err.Error() != as.all[0].err.Error() })) {
		return as.all[0].err
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	if some(isUncertain) {
		lines, status = append(lines, "the change may have been made where it was not answered"), 0
	} else if status == http.StatusNotFound && len(as.missed()) > 0 {
		status = 0
	}
	return adminapi.Refuse(cmp.Or(status, http.StatusBadGateway), "%s", strings.Join(lines, "\n"))
}
