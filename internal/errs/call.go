package errs

import (
	"errors"
	"fmt"
	"slices"
)

// Call says which command an error of a layer comes from, and whether the call
// entered Run. With no command it adds no text.
type Call struct {
	Command, Partition string
	Err                error
	NotRun             bool
}

func (e *Call) Error() string {
	switch {
	case e.Command == "":
		return e.Err.Error()
	case e.Partition == "":
		return e.Command + ": " + e.Err.Error()
	}
	return fmt.Sprintf("%s (%q): %v", e.Command, e.Partition, e.Err)
}

func (e *Call) Unwrap() error { return e.Err }

// Timeout lets net.Error and url.Error see through the wrapper.
func (e *Call) Timeout() bool {
	var t interface{ Timeout() bool }
	return errors.As(e.Err, &t) && t.Timeout()
}

// NotRun reports what the outermost [Call] in err says. Where err joins several
// errors, it must be true of each: any other may be that of a call which ran.
func NotRun(err error) bool {
	for {
		switch e := err.(type) { //nolint:errorlint // this is the walk
		case *Call:
			return e.NotRun
		case interface{ Unwrap() error }:
			err = e.Unwrap()
		case interface{ Unwrap() []error }:
			all := e.Unwrap()
			return len(all) > 0 && !slices.ContainsFunc(all, func(err error) bool { return !NotRun(err) })
		default:
			return false
		}
	}
}

// MarkNotRun returns err such that [NotRun] of it is notRun, whatever the errors
// within it say of other calls. It adds no wrapper where that is so already.
func MarkNotRun(err error, notRun bool) error {
	if err == nil || NotRun(err) == notRun {
		return err
	}
	return &Call{Err: err, NotRun: notRun}
}
