package timeout

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/route"
)

// AutoLimit lets [Settings.Limit] follow the call. If the caller has a deadline, that is
// the limit, and without one it is 30 minutes. History shortens that to 100 times the
// route's slowest recent success in two cases only: for a read with no deadline, to no
// less than 30s, and for an attempt of a write that will be retried, to no less than 5s.
const AutoLimit time.Duration = math.MinInt64

// The numbers of AutoLimit.
const (
	// longest bounds a call that nothing else does.
	longest = 30 * time.Minute
	// margin times the slowest recent success is taken for a call that will never end.
	margin = 100
	// leastForRead is long, because an overdue read is raced and need not be cut.
	leastForRead = 30 * time.Second
	// leastForWrite is short, because only a cut lets a write be tried again.
	leastForWrite = 5 * time.Second
	// enoughHistory is how many successes a limit is learned from, at the least.
	enoughHistory = 10
	// trusted is how long history holds with no new success. Then the limit grows with
	// the time that passes, so a route that has become slow for good is not cut for ever.
	trusted = time.Minute
	// retryShare of a learned limit must be left after it, or a retry would be of no use.
	retryShare = 5
)

// Attempt is what [AutoLimit] goes by.
type Attempt struct {
	// Route is the history of such calls. With nil, nothing is learned.
	Route *route.History
	// Now is when the attempt begins, on the clock of Route.
	Now time.Duration
	// Read says that the call has no effect on the dependency.
	Read bool
	// Retried says that the call, if it is a write, is tried again after a timeout.
	Retried bool
}

type limitKey struct{}

// anyOwnLimit says that WithLimit has been called. Until then no call searches its context.
var anyOwnLimit atomic.Bool

// WithLimit gives each attempt of the calls under the returned context the limit d, in
// place of [Settings.Limit]. That includes the calls that they make in turn. d may be
// [AutoLimit]; with any other d of 0 or less, the setting applies again.
func WithLimit(ctx context.Context, d time.Duration) context.Context {
	if !anyOwnLimit.Load() {
		anyOwnLimit.Store(true)
	}
	return context.WithValue(ctx, limitKey{}, d)
}

// LimitFor returns the limit of an attempt under ctx, and whether history chose it. It is
// the longest Duration if the limits are off, or the caller's deadline is the only one.
// It does not look at Total.
func (s *Settings) LimitFor(ctx context.Context, a Attempt) (limit time.Duration, learned bool) {
	if !s.Enabled {
		return clock.Never, false
	}
	limit = s.Limit
	if anyOwnLimit.Load() {
		if own, ok := ctx.Value(limitKey{}).(time.Duration); ok && (own > 0 || own == AutoLimit) {
			limit = own
		}
	}
	if limit != AutoLimit {
		return limit, false
	}
	return a.auto(ctx)
}

func (a *Attempt) auto(ctx context.Context) (limit time.Duration, learned bool) {
	deadline, hasDeadline := ctx.Deadline()
	limit = longest
	switch {
	case a.Read && !hasDeadline:
		limit = a.learn(leastForRead)
	case !a.Read && a.Retried:
		limit = a.learn(leastForWrite)
	}
	if hasDeadline && (limit == longest || time.Until(deadline) < limit+limit/retryShare) {
		return clock.Never, false
	}
	return limit, limit < longest
}

// learn returns the limit that history allows, between least and longest.
func (a *Attempt) learn(least time.Duration) time.Duration {
	if a.Route == nil || a.Route.Successes() < enoughHistory {
		return longest
	}
	slowest := min(a.Route.SlowestInMinutes(), longest) // so that the product fits
	return min(max(least, margin*slowest, a.Now-a.Route.Front()-trusted), longest)
}
