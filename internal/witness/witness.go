// Package witness lets the attempt of a job learn whether any command that was
// called under its context may have reached a dependency.
package witness

import (
	"context"
	"sync/atomic"
)

// A Witness follows the calls of one attempt. It is safe for concurrent use.
type Witness struct {
	outer   *Witness // of the job whose handler runs this one
	putsOff bool
	calls   atomic.Int64 // that have begun, and are not known to have had no effect
	// throttled counts those of them that ended with their dependency asking for a pause.
	throttled atomic.Int64
}

type key struct{}

// used spares a program that runs no jobs the search of each call's context.
var used atomic.Bool

// With returns a context whose calls the witness follows. putsOff says that a
// rejection will put the job off, provided that nothing has been reached.
func With(ctx context.Context, putsOff bool) (context.Context, *Witness) {
	if !used.Load() {
		used.Store(true)
	}
	w := &Witness{outer: Of(ctx), putsOff: putsOff}
	return context.WithValue(ctx, key{}, w), w
}

// Of returns the witness of ctx, or nil.
func Of(ctx context.Context) *Witness {
	if !used.Load() {
		return nil
	}
	w, _ := ctx.Value(key{}).(*Witness)
	return w
}

// Enter returns the witness of ctx, or nil, after its Begin.
func Enter(ctx context.Context) *Witness {
	if !used.Load() {
		return nil
	}
	return enter(ctx)
}

func enter(ctx context.Context) *Witness {
	w := Of(ctx)
	w.Begin()
	return w
}

// Apart returns a context for work that is done for several callers. Their own
// witnesses follow the callers, and not the work.
func Apart(ctx context.Context, putsOff bool) context.Context {
	if Of(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, &Witness{putsOff: putsOff})
}

// Begin notes a call, which counts as having reached its dependency until it is
// cleared. A nil witness notes nothing.
func (w *Witness) Begin() { w.add(1) }

// Clear takes back the Begin of a call that has ended with no effect.
func (w *Witness) Clear() { w.add(-1) }

func (w *Witness) add(n int64) {
	for ; w != nil; w = w.outer {
		w.calls.Add(n)
	}
}

// NoteThrottled says of a call that has begun that its dependency throttled it.
func (w *Witness) NoteThrottled() {
	for ; w != nil; w = w.outer {
		w.throttled.Add(1)
	}
}

// OnlyThrottled reports whether each call that has reached a dependency was throttled.
func (w *Witness) OnlyThrottled() bool { return w.throttled.Load() >= w.calls.Load() }

// Throttled is the error of a request that its server turned away unprocessed. It
// speaks for that request alone, and not for the rest of the job's attempt.
type Throttled struct{ Err error }

func (e *Throttled) Error() string { return e.Err.Error() }
func (e *Throttled) Unwrap() error { return e.Err }

// Reached reports whether a call may have reached a dependency, or still may.
func (w *Witness) Reached() bool { return w.calls.Load() > 0 }

// PutsOff reports whether a rejection would now put the job off, and so be no failure.
func (w *Witness) PutsOff() bool { return w != nil && w.putsOff && !w.Reached() }
