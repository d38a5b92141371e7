package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/bucket"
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

	// These matter only to the commands of a registry that has a [Store].

	// PerProcess keeps the limit to this process all the same. Default false.
	PerProcess bool
	// StoreTimeout is how long the store may take to answer before the process
	// falls back to its share. Default 0, which is 50ms.
	StoreTimeout time.Duration
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Rate: 100, Burst: 100} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.PositiveNumber("ratelimit.rate", s.Rate),
		check.AtLeast("ratelimit.burst", s.Burst, 1),
		check.AtLeast("ratelimit.max_wait", s.MaxWait, 0),
		check.AtLeast("ratelimit.store_timeout", s.StoreTimeout, 0),
	)
}

// ErrLimited matches the rejection of a call that came too soon.
var ErrLimited = bucket.ErrLimited

// LimitedError is a rejection. It matches [ErrLimited], and its RetryAfter
// method returns how long after the rejection the call's turn would have come.
type LimitedError = bucket.LimitedError

// Limiter is a rate limit. It is safe for concurrent use.
type Limiter struct{ bucket *bucket.Buckets }

// New returns a limiter with its whole burst available. s.Enabled must be set.
func New(s Settings) (*Limiter, error) {
	if err := cmp.Or(s.Validate(), check.On("ratelimit.enabled", "Enabled", s.Enabled)); err != nil {
		return nil, err
	}
	return &Limiter{bucket: bucket.New(clock.New(), bucket.Settings(s))}, nil
}

// Configure changes the settings and keeps the tokens. Calls that are already
// waiting keep their turn.
func (l *Limiter) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	l.bucket.Configure(bucket.Settings(s))
	return nil
}

// Wait takes a turn, waiting for at most MaxWait or half the time that ctx has
// left. A turn further off is refused at once. The error matches [ErrLimited],
// or is ctx's.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN is Wait for a call that costs n tokens. One that costs more than Burst
// is always refused.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	_, err := l.bucket.Take(ctx, "", n, clock.Never)
	return err
}

// Do calls fn when its turn has come.
func Do[T any](ctx context.Context, l *Limiter, fn func(context.Context) (T, error)) (none T, _ error) {
	if err := l.Wait(ctx); err != nil {
		return none, err
	}
	return fn(ctx)
}
