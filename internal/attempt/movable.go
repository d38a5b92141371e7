package attempt

import (
	"context"
	"time"
)

// Movable returns a context that stands for c, and follows its deadline when
// [Context.Extend] moves that. Unlike one from [Keep], it reports the deadline,
// and ends with context.DeadlineExceeded. Call cancel when the function returns.
func (c *Context) Movable() (context.Context, context.CancelFunc) {
	kept, cancel := Keep(c)
	return &movable{attempt: c, kept: kept}, cancel
}

// movable hides the kept context from Value, so that package context asks it for
// AfterFunc and Err, and its children end with the same error as it does.
type movable struct {
	attempt *Context
	kept    context.Context
}

func (m *movable) Deadline() (time.Time, bool)    { return m.attempt.Deadline() }
func (m *movable) Done() <-chan struct{}          { return m.kept.Done() }
func (m *movable) Value(key any) any              { return m.attempt.Value(key) }
func (m *movable) AfterFunc(f func()) func() bool { return context.AfterFunc(m.kept, f) }

func (m *movable) Err() error {
	err := m.kept.Err()
	if err != nil && m.attempt.End() == Expired {
		return context.DeadlineExceeded
	}
	return err
}
