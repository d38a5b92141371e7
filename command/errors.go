package command

import (
	"errors"
	"fmt"

	"github.com/resilient/resilient/internal/guard"
)

// PanicError is the error of a user's function that panicked or called
// runtime.Goexit. It has two fields: Value, what was given to panic, and Stack,
// the goroutine's stack at that moment. If Value is an error, it unwraps to it.
type PanicError = guard.PanicError

// ErrUnknownName matches the error for a name that no command has.
var ErrUnknownName = errors.New("unknown command")

// NotRun reports whether err comes from a call that never entered Run, so that
// it is safe to send the same request elsewhere. It speaks of the command that
// returned err, never of one that its Run or Fallback called.
func NotRun(err error) bool {
	if e, ok := err.(*callError); ok { //nolint:errorlint // the common case, before the walk
		return e.notRun
	}
	e, ok := errors.AsType[*callError](err)
	return ok && e.notRun
}

// markNotRun returns err such that [NotRun] of it is notRun, whatever the errors
// within it say of a command that Run or the fallback called.
func markNotRun(err error, notRun bool) error {
	if NotRun(err) == notRun {
		return err
	}
	return &callError{err: err, notRun: notRun}
}

// callError says which command an error of a layer comes from, and whether the
// call entered Run. With no command it adds no text.
type callError struct {
	command, partition string
	err                error
	notRun             bool
}

func (e *callError) Error() string {
	switch {
	case e.command == "":
		return e.err.Error()
	case e.partition == "":
		return e.command + ": " + e.err.Error()
	}
	return fmt.Sprintf("%s (%q): %v", e.command, e.partition, e.err)
}

func (e *callError) Unwrap() error { return e.err }

// Timeout lets net.Error and url.Error see through the wrapper.
func (e *callError) Timeout() bool {
	var t interface{ Timeout() bool }
	return errors.As(e.err, &t) && t.Timeout()
}
