package attempt

import (
	"context"
	"sync"
	"time"
)

// channelContext is a real context for a function that only waits on Done: a
// channel and little else, which makes such a call a fifth cheaper.
//
// It behaves like the other real contexts, and may have children like any
// context.Context. But each child of a context from outside the standard library
// may cost a goroutine. So once a function has done more than wait, as it shows
// by asking for a value after Done, its timer makes no more of these.
type channelContext struct {
	realContext
	done  <-chan struct{}
	own   chan struct{} // of a watched attempt; an inline one borrows that of a child of its parent
	close sync.Once
}

// init leaves it to the caller to give an inline attempt its alarm.
func (cc *channelContext) init(c *Context) {
	cc.attempt, cc.ctx = c, cc
	if c.watched {
		cc.own = make(chan struct{})
		cc.done = cc.own
		return
	}
	child, cancel := context.WithCancel(c.parent)
	cc.done, cc.cancel = child.Done(), cancel
}

func (cc *channelContext) end() {
	if cc.own == nil {
		cc.cancel()
	} else {
		cc.close.Do(func() { close(cc.own) })
	}
}

func (cc *channelContext) Deadline() (time.Time, bool) { return cc.attempt.Deadline() }
func (cc *channelContext) Done() <-chan struct{}       { return cc.done }

func (cc *channelContext) Value(key any) any {
	cc.attempt.timer.doesMore.Store(true)
	return (*relay)(&cc.realContext).Value(key)
}

func (cc *channelContext) Err() error {
	c := cc.attempt
	if c.End() == running {
		if c.parent.Err() == nil {
			return nil
		}
		c.stop(Interrupted)
	}
	cc.end()
	return (*relay)(&cc.realContext).Err()
}
