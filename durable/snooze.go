package durable

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/retrypolicy"
)

// Snooze returns an error with which a handler puts its job off for at least d.
// The attempt is not counted, and only the policy's MaxElapsed limits how often
// that can happen. When many jobs of a kind are put off, they come back spread
// out. To give a reason, wrap it: fmt.Errorf("the export is not ready: %w", Snooze(d)).
//
// Snooze is the handler's word that the attempt may be made again, even under
// MaxAttempts(1). A command's rejection has the same effect: see [Spec.Command].
func Snooze(d time.Duration) error { return snoozeError(max(d, 0)) }

type snoozeError time.Duration

func (e snoozeError) Error() string { return fmt.Sprintf("snoozed for %v", time.Duration(e)) }

func (e snoozeError) Is(target error) bool { return target == ErrSnoozed }

const minSnooze = 10 * time.Millisecond

// retryAfterError is a rejection that says when to try again.
type retryAfterError interface {
	error
	RetryAfter() time.Duration
}

// snoozer is an error that says whether its job is to be put off. The outermost one decides.
type snoozer interface {
	error
	snooze() (time.Duration, bool)
}

func (e snoozeError) snooze() (time.Duration, bool) { return time.Duration(e), true }

// spentError is a snooze of an attempt that was counted after all. It must not put
// off another job, whose handler passes the error on.
type spentError struct{ error }

func (e spentError) Unwrap() error                 { return e.error }
func (e spentError) snooze() (time.Duration, bool) { return 0, false }

// spent returns the error of an attempt that counts, so that nobody takes it for
// that of one which did nothing.
func spent(err error) error {
	if _, ok := errors.AsType[snoozer](err); ok {
		err = spentError{err}
	}
	return errs.MarkNotRun(err, false)
}

// snoozeFor reports whether a failed attempt puts its job off, and for how long at least.
func snoozeFor(e ending) (time.Duration, bool) {
	if _, panicked := errors.AsType[*guard.PanicError](e.err); panicked || retrypolicy.IsPermanent(e.err) {
		return 0, false
	}
	wait, _ := retrypolicy.AskedWait(e.err)
	wait = max(wait, minSnooze)
	if s, ok := errors.AsType[snoozer](e.err); ok {
		asked, snoozed := s.snooze()
		return max(wait, asked), snoozed
	}
	if rejection, ok := errors.AsType[retryAfterError](e.err); ok {
		wait = max(wait, rejection.RetryAfter())
	}
	return wait, e.rejected || e.throttled
}

// The jobs of a kind that are put off come back in a window of time. It starts
// at minGap for each such job, and doubles with each snooze in a row up to maxGap
// for each. So a short outage delays them little, and in a long one a backlog of
// any size costs the store about twenty attempts a second.
const (
	minGap = time.Millisecond
	maxGap = 100 * time.Millisecond
)

// spreader chooses when the snoozed jobs of one kind come back.
type spreader struct {
	mu     sync.Mutex
	due    []time.Time // of the jobs that this process has put off
	purged time.Time
}

// wait returns the wait of a job that has been put off so many times in a row
// before. It lies between least and most.
func (s *spreader) wait(least, most time.Duration, snoozes int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.purged) >= time.Second {
		s.due, s.purged = slices.DeleteFunc(s.due, now.After), now
	}
	backoff := minSnooze << min(snoozes, 24)
	others := time.Duration(len(s.due))
	window := min(max(10*backoff, others*minGap), others*maxGap) + least/10

	// Even a job that asks for no wait must not spin.
	least = min(max(least, min(backoff, time.Second)), most)
	wait := clock.Add(least, rand.N(min(window, most-least)+1))
	s.due = append(s.due, now.Add(wait))
	return wait
}
