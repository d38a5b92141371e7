package durable

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/retry"
)

// Snooze returns an error with which a handler puts its job off for at least d.
// The attempt is not counted, and only the policy's MaxElapsed limits how often
// that can happen. When many jobs of a kind are put off, they come back spread
// out. To give a reason, wrap it: fmt.Errorf("the export is not ready: %w", Snooze(d)).
//
// A command's rejection, for which [command.NotRun] is true, has the same effect.
func Snooze(d time.Duration) error { return snoozeError(max(d, 0)) }

type snoozeError time.Duration

func (e snoozeError) Error() string { return fmt.Sprintf("snoozed for %v", time.Duration(e)) }

const minSnooze = 10 * time.Millisecond

// retryAfterError is a rejection that says when to try again.
type retryAfterError interface {
	error
	RetryAfter() time.Duration
}

// snoozeFor reports whether err puts its job off, and for how long at least.
func snoozeFor(err error) (time.Duration, bool) {
	if _, panicked := errors.AsType[*guard.PanicError](err); panicked || retry.IsPermanent(err) {
		return 0, false
	}
	wait, _ := retry.AskedWait(err)
	wait = max(wait, minSnooze)
	if snooze, ok := errors.AsType[snoozeError](err); ok {
		return max(wait, time.Duration(snooze)), true
	}
	if rejection, ok := errors.AsType[retryAfterError](err); ok {
		wait = max(wait, rejection.RetryAfter())
	}
	return wait, command.NotRun(err)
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
