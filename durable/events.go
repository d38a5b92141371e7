package durable

import (
	"slices"
	"time"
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
	HandedBack       EventKind = "handed_back"       // left to others before its handler was called
	TakenOver        EventKind = "taken_over"        // from a process that died
	Fenced           EventKind = "fenced"            // an outcome was refused: the job was canceled or taken over
	Unreadable       EventKind = "unreadable"        // a stored job is left alone; Err says why
	Abandoned        EventKind = "abandoned"         // a handler did not return when its context ended, and was left behind
	KindPaused       EventKind = "kind_paused"       // this process has learned of a pause; it names no job
	KindResumed      EventKind = "kind_resumed"      // and of its end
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
