package durable

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrNotFound means that no job has the id, or has it any longer.
	ErrNotFound = errors.New("no such job")
	// ErrConflict means that the id belongs to a job of another kind or input.
	ErrConflict = errors.New("the id is taken")
	// ErrWrongState means that the job's state does not allow a cancel or a retry.
	ErrWrongState = errors.New("not allowed in this state")
	// ErrTooLarge means that an input or a result is above [MaxPayload].
	ErrTooLarge = errors.New("payload too large")
	// ErrUnreadable means that a stored job is damaged, was written by a newer
	// release, does not fit its handler, or was turned down by [Spec.Ready]. It is
	// left as it is.
	ErrUnreadable = errors.New("unreadable job")
	// ErrInvalid means that a filter, a cursor or a limit is not allowed.
	ErrInvalid = errors.New("invalid request")
	// ErrClosed means that the queue was closed.
	ErrClosed = errors.New("the queue is closed")

	// ErrSnoozed matches the error that [Snooze] returns.
	ErrSnoozed = errors.New("snoozed")
	// ErrCanceled is the error of a job that [Queue.Cancel] ended.
	ErrCanceled = errors.New("the job was canceled")
	// ErrSetAside is the error of a job whose process died under it too often.
	ErrSetAside = errors.New("set aside, since its process keeps dying")
	// ErrInterrupted is the error of an attempt that was cut off: its process died,
	// lost its lease or shut down.
	ErrInterrupted = errors.New("attempt interrupted")
	// ErrTimedOut is the error of an attempt that passed [Spec.Timeout]. It
	// matches [context.DeadlineExceeded].
	ErrTimedOut = fmt.Errorf("attempt timed out: %w", context.DeadlineExceeded)

	// ErrStoreFull matches the error of a [Store] that has no space left.
	ErrStoreFull = errors.New("the store is full")
	// ErrSessionLost is what a [Store] answers when asked to renew an ended session.
	ErrSessionLost = errors.New("the session has ended")
)

var (
	errOwnerDied   = fmt.Errorf("%w: its process died or lost its lease", ErrInterrupted)
	errDecoderDied = fmt.Errorf("%w: its process died while decoding it", ErrInterrupted)
	errLeaseLost   = fmt.Errorf("%w: the lease could not be renewed", ErrInterrupted)
	errShutDown    = fmt.Errorf("%w: its process shut down", ErrInterrupted)
	errOutdated    = fmt.Errorf("%w: the job was canceled or taken over", ErrInterrupted)
)

// notReadyError is the error of [Spec.Ready], which also matches [ErrUnreadable].
type notReadyError struct{ error }

func (e notReadyError) Unwrap() []error { return []error{e.error, ErrUnreadable} }

// canceledError is the error of a handler that gave up because its context had ended. It
// says why that was, and keeps the handler's markers.
type canceledError struct{ cause, err error }

func (e canceledError) Error() string   { return e.cause.Error() }
func (e canceledError) Unwrap() []error { return []error{e.cause, e.err} }

// storedError is an attempt's error of which only the text is left.
type storedError string

func (e storedError) Error() string { return string(e) }

// Is recognises the errors that this package gives to attempts.
func (e storedError) Is(target error) bool {
	for _, known := range []error{ErrInterrupted, ErrTimedOut, ErrTooLarge} {
		if strings.HasPrefix(string(e), known.Error()) && errors.Is(known, target) {
			return true
		}
	}
	return false
}

// jobError says which job err is about. Nil stays nil.
func jobError(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("job %q: %w", id, err)
}
