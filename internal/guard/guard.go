// Package guard keeps a user's function from ending the process, or silently
// ending a goroutine that someone waits for.
package guard

import (
	"errors"
	"runtime/debug"
	"sync/atomic"

	"github.com/resilient/resilient"
)

// ErrGoexit is the Value of a PanicError that stands for runtime.Goexit.
var ErrGoexit = errors.New("runtime.Goexit was called")

// PanicError is the public type, under a name that needs no further import.
type PanicError = resilient.PanicError

// Capture makes the error for a function that did not return. Call it from a
// deferred function with the result of recover; nil stands for Goexit.
func Capture(recovered any) *PanicError {
	if recovered == nil {
		recovered = ErrGoexit
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}

// Guard runs users' functions and logs their panics to slog's default logger.
// The first panic in each place is logged at once, with its stack; those that
// follow within ten seconds become one line with their count. Keep a Guard in
// whatever outlives the calls, such as a registry or a layer. The zero value is
// ready, takes one word, and is safe for concurrent use.
type Guard struct {
	log atomic.Pointer[panicLog] // made by the first panic
}

// Log logs e. where names the function that panicked.
func (g *Guard) Log(where string, e *PanicError) {
	if g.log.Load() == nil {
		g.log.CompareAndSwap(nil, &panicLog{periods: make(map[string]*repeats)})
	}
	g.log.Load().write(where, e)
}

// Run calls fn and then, however fn ends, done. A panic stops here and Goexit
// goes on; done gets either as a logged PanicError, and otherwise nil.
func (g *Guard) Run(where string, fn func(), done func(*PanicError)) {
	returned := false
	defer func() {
		var e *PanicError
		if !returned {
			e = Capture(recover())
			g.Log(where, e)
		}
		done(e)
	}()
	fn()
	returned = true
}

// Contain calls fn, logging a panic instead of passing it on.
func (g *Guard) Contain(where string, fn func()) {
	g.Run(where, fn, func(*PanicError) {})
}
