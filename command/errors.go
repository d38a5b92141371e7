package command

import (
	"github.com/resilient/resilient"
	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/internal/errs"
)

// PanicError is the error of a user's function that panicked or called
// runtime.Goexit.
type PanicError = resilient.PanicError

// ErrUnknownName matches the error for a name that no command has.
var ErrUnknownName = levels.ErrUnknownName

// NotRun reports whether err comes from a call that never entered Run, so that
// it is safe to send the same request elsewhere. It speaks of the command that
// returned err, never of one that its Run or Fallback called. Of joined errors
// it is true only if it is true of each.
func NotRun(err error) bool { return errs.NotRun(err) }
