package durable

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/redact"
	"github.com/resilient/resilient/retrypolicy"
)

// recheckEvery is how often unreadable jobs are read, and reported, again.
const recheckEvery = 10 * time.Minute

// reporter tells subscribers what happens, and the log what goes wrong.
type reporter struct {
	logger      *slog.Logger
	guard       *guard.Guard
	abandonLog  *rate.Limiter
	subscribers listeners.List[subscriber]
	storeLog    rate.Sometimes
	jobLog      *rate.Limiter // of unreadable jobs, which may be a whole backlog

	mu      sync.Mutex
	ignored map[string]bool // the index keys of unreadable jobs; false while being reported
	recheck time.Time
}

func newReporter(logger *slog.Logger, g *guard.Guard) *reporter {
	return &reporter{
		logger: logger, guard: g, storeLog: rate.Sometimes{Interval: 10 * time.Second},
		abandonLog: rate.NewLimiter(rate.Every(10*time.Second), 10), jobLog: rate.NewLimiter(1, 100), ignored: map[string]bool{},
	}
}

func (r *reporter) emit(e Event) {
	for _, s := range r.subscribers.All() {
		if len(s.kinds) == 0 || slices.Contains(s.kinds, e.Kind) {
			if e.Time.IsZero() {
				e.Time = time.Now()
			}
			r.guard.Contain("a subscriber of job events", func() { s.fn(e) })
		}
	}
}

func (r *reporter) warn(message string, args ...any) {
	cmp.Or(r.logger, slog.Default()).Warn("resilient: "+message, args...)
}

func (r *reporter) job(kind EventKind, job *record) {
	e := Event{Kind: kind, ID: job.ID, JobKind: job.Kind, Step: job.Step, Attempt: job.Attempt, Due: job.Due}
	if kind == JobFailed {
		e.Err = job.Err()
	}
	r.emit(e)
}

// event describes the attempt that has ended.
func (c conclusion) event() Event {
	a, job := c.attempt, c.next
	e := Event{Kind: AttemptSucceeded, ID: job.ID, JobKind: job.Kind, Step: a.Step, Attempt: a.Number, Duration: a.Ended.Sub(a.Started), Err: a.err}
	switch {
	case c.snoozed:
		e.Kind, e.Due = Snoozed, job.Due
	case a.err != nil && c.verdict == retrypolicy.Retry:
		e.Kind, e.Due = AttemptFailed, job.Due
	case a.err != nil:
		e.Kind = AttemptFailed
	}
	return e
}

func (r *reporter) concluded(k *kindState, t task, c conclusion) {
	e := c.event()
	switch e.Kind {
	case Snoozed:
		k.snoozed.Add(1)
	case AttemptFailed:
		k.failed.Add(1)
		t.notify(c)
	default:
		k.succeeded.Add(1)
	}
	r.emit(e)
	r.ended(k, c.next)
}

// ended reports job if it has succeeded or failed.
func (r *reporter) ended(k *kindState, job *record) {
	switch job.State {
	case Succeeded:
		r.job(JobSucceeded, job)
	case Failed:
		k.gaveUp.Add(1)
		if job.Failure.Reason == SetAside {
			r.warn("a job was set aside, since its process keeps dying", "id", job.ID, "kind", job.Kind)
		}
		r.job(JobFailed, job)
	}
}

func (r *reporter) leaseLost(err error) {
	r.warn("lost the lease on this process's jobs", "error", redact.Error(err, redact.LogLimit))
	r.emit(Event{Kind: LeaseLost, Err: err})
}

func (r *reporter) storeFailed(err error) {
	log := false
	r.storeLog.Do(func() { log = true })
	if log {
		r.warn("the job store failed", "error", redact.Error(err, redact.LogLimit))
	}
	r.emit(Event{Kind: StoreFailed, Err: err})
}

// backgroundFailure reports an error of work that has no caller to return it to,
// unless that work was stopped. Unreadable jobs have reports of their own.
func (r *reporter) backgroundFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrUnreadable) && !errors.Is(err, ErrClosed) {
		r.storeFailed(err)
	}
}

func (r *reporter) abandoned(job *record, kind pool) {
	log := r.abandonLog.Allow() || kind.abandoned == kind.limit
	if log {
		r.warn("a job's handler ignores its context and was left behind; its kind stops when such handlers reach its concurrency",
			"id", job.ID, "kind", job.Kind, "left_behind", kind.abandoned, "concurrency", kind.limit)
	}
	r.job(Abandoned, job)
}

func (r *reporter) pauseChanged(kind string, paused bool) {
	if !paused {
		r.emit(Event{Kind: KindResumed, JobKind: kind})
		return
	}
	r.warn("a kind of job is paused", "kind", kind)
	r.emit(Event{Kind: KindPaused, JobKind: kind})
}

func (r *reporter) unreadable(job *record, err error) { r.unreadableKey(job.key(), err) }

// unreadableKey reports err, once, and then has the job with that index key ignored
// for a while. In that order, a Drain cannot end before the report is out.
func (r *reporter) unreadableKey(key string, err error) {
	r.mu.Lock()
	if _, known := r.ignored[key]; known {
		r.mu.Unlock()
		return
	}
	if len(r.ignored) == 0 {
		r.recheck = time.Now().Add(recheckEvery)
	}
	r.ignored[key] = false
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ignored[key] = true
	}()
	kind, _, _ := strings.Cut(key, "/")
	_, id := splitKey(key)
	log := r.jobLog.Allow()
	if log {
		r.warn("left a stored job alone", "id", id, "error", redact.Error(err, redact.LogLimit))
	}
	r.emit(Event{Kind: Unreadable, ID: id, JobKind: kind, Err: err})
}

func (r *reporter) ignoredCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.ignored)
}

// withoutIgnored drops the keys of unreadable jobs from keys, in place.
func (r *reporter) withoutIgnored(keys []string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.ignored) > 0 && time.Until(r.recheck) < 0 {
		clear(r.ignored)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return r.ignored[key] })
}
