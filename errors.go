package resilient

import (
	"errors"
	"fmt"
)

// ErrOutcomeUnknown matches the error of a write that may have succeeded, though
// its last attempt was refused. An earlier attempt got no clear answer, and may be
// the very reason for the refusal. The HTTP and gRPC clients both return it.
var ErrOutcomeUnknown = errors.New("the request may have succeeded: an earlier attempt got no clear answer")

// PanicError is the error of a user's function that panicked or called runtime.Goexit.
type PanicError struct {
	// Value is what was given to panic. After runtime.Goexit it is an error that says so.
	Value any
	// Stack is the stack of the goroutine at that moment.
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
