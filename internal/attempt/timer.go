package attempt

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/clock"
)

// Timer makes the contexts for the attempts of one function, and learns what that
// function needs of them.
type Timer struct {
	Clock     *clock.Clock
	alarms    sync.Pool
	needsReal atomic.Bool // its latest attempt that could tell asked for a real context
	doesMore  atomic.Bool // it has done more with a context than wait for its end
}

// lazyEvery is about how often a function that needed a real context is given
// none ahead, to see whether it still does. It is a prime, since it divides a time.
const lazyEvery = 251

// Inline returns the context for a function that is about to run on this
// goroutine. The caller must call its Finish.
func (t *Timer) Inline(parent context.Context, l Limits) *Context { return t.begin(parent, l, false) }

// begin makes an attempt's context. If a real one is likely to be needed, it builds
// that now: in the same allocation, and not on a job's new, small stack.
func (t *Timer) begin(parent context.Context, l Limits, watched bool) *Context {
	if !t.needsReal.Load() || l.Now%lazyEvery == 0 {
		c := new(Context)
		t.init(parent, c, &l, watched)
		return c
	}
	if t.doesMore.Load() {
		both := new(struct {
			Context
			real realContext
		})
		t.init(parent, &both.Context, &l, watched)
		both.real.init(&both.Context)
		if watched {
			both.real.ctx.Done() // makes the channel
		}
		both.Context.real.Store(&both.real)
		return &both.Context
	}
	both := new(struct {
		Context
		channel channelContext
	})
	t.init(parent, &both.Context, &l, watched)
	both.channel.init(&both.Context)
	both.real.Store(&both.channel.realContext)
	if !watched && l.Deadline != clock.Never {
		both.channel.alarm = both.watchFrom(l.Now)
	}
	return &both.Context
}

func (t *Timer) init(parent context.Context, c *Context, l *Limits, watched bool) {
	c.parent, c.timer, c.anchor, c.deadline = parent, t, t.Clock.Anchor(l.Now), int64(l.Deadline)
	c.number, c.watched = uint16(min(l.Number, math.MaxUint16)), watched
}

// learn notes whether an attempt that has ended had a real context.
func (t *Timer) learn(hadReal bool) {
	if t.needsReal.Load() != hadReal {
		t.needsReal.Store(hadReal)
	}
}
