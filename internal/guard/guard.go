// Package guard keeps a user's function from ending the process, or silently
// ending a goroutine that someone waits for.
package guard

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// ErrGoexit is the Value of a PanicError that stands for runtime.Goexit.
var ErrGoexit = errors.New("runtime.Goexit was called")

// PanicError reports that a function panicked or called runtime.Goexit.
type PanicError struct {
	Value any    // what was given to panic
	Stack []byte // the stack of the goroutine at that moment
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Capture makes the error for a function that did not return. Call it from a
// deferred function with the result of recover; nil stands for Goexit.
func Capture(recovered any) *PanicError {
	if recovered == nil {
		recovered = ErrGoexit
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}

// Log writes e to slog's default logger. where names the function.
func (e *PanicError) Log(where string) {
	slog.Error("resilient: recovered a panic", "in", where, "panic", fmt.Sprint(e.Value), "stack", string(e.Stack))
}

// Run calls fn and then, however fn ends, done. A panic stops here and Goexit
// goes on; done gets either as a logged PanicError, and otherwise nil.
func Run(where string, fn func(), done func(*PanicError)) {
	returned := false
	defer func() {
		var e *PanicError
		if !returned {
			e = Capture(recover())
			e.Log(where)
		}
		done(e)
	}()
	fn()
	returned = true
}

// Contain calls fn, logging a panic instead of passing it on.
func Contain(where string, fn func()) {
	Run(where, fn, func(*PanicError) {})
}
