package adapter

import "sync/atomic"

// Effects counts the attempts of one write that may have taken effect, or still
// may. A refusal of the write can be believed only if there is no other such
// attempt, since that one may be the very reason for it: a delete whose answer was
// lost makes its retry find nothing. It is safe for concurrent use.
type Effects struct{ possible atomic.Int32 }

// Begin notes that an attempt is about to be sent.
func (e *Effects) Begin() { e.possible.Add(1) }

// Unsent notes that an attempt provably never left.
func (e *Effects) Unsent() { e.possible.Add(-1) }

// Refused notes that the server has refused an attempt, and reports whether
// another one leaves the write's outcome in doubt.
func (e *Effects) Refused() (doubtful bool) { return e.possible.Add(-1) > 0 }

// Accepted notes that the server has taken the one attempt that is under way, so
// that no earlier one can explain how it ends.
func (e *Effects) Accepted() { e.possible.Store(1) }
