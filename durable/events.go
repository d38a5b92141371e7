package durable

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/listeners"
	"github.com/resilient/resilient/internal/redact"
	"github.com/resilient/resilient/retrypolicy"
)

// EventKind says what an [Event] reports.
type EventKind string

// The kinds of event. One that reports a change comes after that is stored.
const (
	Enqueued         EventKind = "enqueued"          // a job was submitted, or retried by hand
	Resumed          EventKind = "resumed"           // Do goes on with a stored job at Due
	AttemptStarted   EventKind = "attempt_started"   // the handler is about to be called
	AttemptSucceeded EventKind = "attempt_succeeded" // and so has its step
	AttemptFailed    EventKind = "attempt_failed"    // Due is the next attempt's time, or zero if the step gave up
	Snoozed          EventKind = "snoozed"           // an attempt was not counted: Err says why, and Due is the next one's time
	JobSucceeded     EventKind = "job_succeeded"     // its last step has succeeded
	JobFailed        EventKind = "job_failed"        // Err is the job's
	JobCanceled      EventKind = "job_canceled"      // in the process that called Cancel
	HandedBack       EventKind = "handed_back"       // given up without spending an attempt
	TakenOver        EventKind = "taken_over"        // from a process that died
	Fenced           EventKind = "fenced"            // an outcome was refused: the job was canceled or taken over
	Unreadable       EventKind = "unreadable"        // a stored job is left alone; Err says why
	LeaseLost        EventKind = "lease_lost"        // running attempts are interrupted; it names no job
	StoreFailed      EventKind = "store_failed"      // and will be asked again; it names no job
)

// Event is something that happened in this process. It holds no input or result.
type Event struct {
	Kind     EventKind
	Time     time.Time
	ID       string
	JobKind  string
	Step     string
	Attempt  int           // how many attempts of the step have begun
	Duration time.Duration // of an attempt that has ended
	Due      time.Time     // of the next attempt, if one is planned
	Err      error
}

// Subscribe calls fn for each event of these kinds, or of all kinds if none is
// given, until stop is called. fn runs on the goroutine that works on the job, so
// it must be quick and safe for concurrent use. It may call q, and its panic is logged.
func (q *Queue) Subscribe(fn func(Event), kinds ...EventKind) (stop func()) {
	return q.events.subscribers.Add(subscriber{fn, slices.Clone(kinds)})
}

type subscriber struct {
	fn    func(Event)
	kinds []EventKind
}

// recheckEvery is how often unreadable jobs are read, and reported, again.
const recheckEvery = 10 * time.Minute

// reporter tells subscribers what happens, and the log what goes wrong.
type reporter struct {
	logger      *slog.Logger
	subscribers listeners.List[subscriber]
	guard       guard.Guard
	storeLog    rate.Sometimes
	jobLog      *rate.Limiter // of unreadable jobs, which may be a whole backlog

	mu      sync.Mutex
	ignored map[string]bool // the index keys of unreadable jobs; false while being reported
	recheck time.Time
}

func newReporter(logger *slog.Logger) *reporter {
	return &reporter{
		logger: logger, storeLog: rate.Sometimes{Interval: 10 * time.Second}, jobLog: rate.NewLimiter(1, 100), ignored: map[string]bool{},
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

func (r *reporter) concluded(t task, c conclusion) {
	a, job := c.attempt, c.next
	e := Event{Kind: AttemptSucceeded, ID: job.ID, JobKind: job.Kind, Step: a.Step, Attempt: a.Number, Duration: a.Ended.Sub(a.Started), Err: a.err}
	switch {
	case c.snoozed:
		e.Kind, e.Due = Snoozed, job.Due
	case a.err != nil:
		e.Kind = AttemptFailed
		if c.verdict == retrypolicy.Retry {
			e.Due = job.Due
		}
		t.notify(c)
	}
	r.emit(e)
	r.ended(job)
}

// ended reports job if it has succeeded or failed.
func (r *reporter) ended(job *record) {
	switch job.State {
	case Succeeded:
		r.job(JobSucceeded, job)
	case Failed:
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
	if r.storeLog.Do(func() { log = true }); log {
		r.warn("the job store failed", "error", redact.Error(err, redact.LogLimit))
	}
	r.emit(Event{Kind: StoreFailed, Err: err})
}

// unreadable reports err, once, and then has the job with that index key ignored
// for a while. In that order, a Drain cannot end before the report is out.
func (r *reporter) unreadable(key string, err error) {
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
	_, id := splitKey(key)
	if r.jobLog.Allow() {
		r.warn("left a stored job alone", "id", id, "error", redact.Error(err, redact.LogLimit))
	}
	r.emit(Event{Kind: Unreadable, ID: id, Err: err})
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
