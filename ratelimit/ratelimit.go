package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// Settings are the ratelimit.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns the limit on. Default false.
	Enabled bool
	// Rate is the calls a second in the long run. Default 100.
	Rate float64
	// Burst is how many calls may pass at once after a pause. Default 100.
	Burst int
	// MaxWait is how long a call may wait for its turn. Default 0: not at all.
	MaxWait time.Duration
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Rate: 100, Burst: 100} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.PositiveNumber("ratelimit.rate", s.Rate),
		check.AtLeast("ratelimit.burst", s.Burst, 1),
		check.AtLeast("ratelimit.max_wait", s.MaxWait, 0),
	)
}

// ErrLimited matches the rejection of a call that came too soon.
var ErrLimited = errors.New("rate limit reached")

// LimitedError is a rejection. It matches [ErrLimited].
type LimitedError struct{ wait time.Duration }

// RetryAfter returns how long after the rejection a call's turn would have come.
func (e *LimitedError) RetryAfter() time.Duration { return e.wait }

func (e *LimitedError) Error() string {
	return fmt.Sprintf("%v: try again in %v", ErrLimited, max(e.wait.Round(time.Millisecond), time.Millisecond))
}

// Is matches [ErrLimited].
func (e *LimitedError) Is(target error) bool { return target == ErrLimited }

// Limiter is a rate limit. It is safe for concurrent use.
type Limiter struct {
	mu       sync.Mutex // makes looking at the bucket and taking from it one step
	settings Settings
	bucket   *rate.Limiter // made, full, when first enabled
}

// New returns a limiter with its whole burst available.
func New(s Settings) (*Limiter, error) {
	l := new(Limiter)
	if err := l.Configure(s); err != nil {
		return nil, err
	}
	return l, nil
}

// Configure changes the settings and keeps the tokens. Calls that are already
// waiting keep their turn.
func (l *Limiter) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settings = s; l.bucket != nil {
		l.bucket.SetLimit(rate.Limit(s.Rate))
		l.bucket.SetBurst(s.Burst)
	} else if s.Enabled {
		l.bucket = rate.NewLimiter(rate.Limit(s.Rate), s.Burst)
	}
	return nil
}

// Wait takes a turn, waiting for at most MaxWait or half the time that ctx has
// left. A turn further off is refused at once. The error matches [ErrLimited],
// or is ctx's.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitWithin(ctx, clock.Never) }

// WaitWithin is Wait for a call that has at most left to finish in. With 0 it
// never waits.
func (l *Limiter) WaitWithin(ctx context.Context, left time.Duration) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	turn, wait, err := l.reserve(max(min(left, clock.Left(ctx))/2, 0))
	if wait > 0 && clock.Sleep(ctx, wait) != nil {
		turn.Cancel()
		return errs.Ended(ctx)
	}
	return err
}

func (l *Limiter) reserve(patience time.Duration) (turn *rate.Reservation, wait time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.settings.Enabled || l.bucket.AllowN(now, 1) {
		return nil, 0, nil
	}
	const century = 100 * 365 * 24 * time.Hour
	wait = time.Duration(min((1-l.bucket.TokensAt(now))/l.settings.Rate*float64(time.Second), float64(century)))
	if wait > min(patience, l.settings.MaxWait) {
		return nil, 0, &LimitedError{wait: wait}
	}
	return l.bucket.ReserveN(now, 1), wait, nil
}

// Do calls fn when its turn has come.
func Do[T any](ctx context.Context, l *Limiter, fn func(context.Context) (T, error)) (none T, _ error) {
	if err := l.Wait(ctx); err != nil {
		return none, err
	}
	return fn(ctx)
}
