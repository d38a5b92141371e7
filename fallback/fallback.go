package fallback

import (
	"context"

	"github.com/resilient/resilient/internal/errs"
)

// Settings are the fallback.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled lets a command's fallback answer. Default true.
	Enabled bool
}

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Enabled: true} }

// Validate returns nil: every value is allowed.
func (s Settings) Validate() error { return nil }

// Func answers for a call with input in that failed with cause.
type Func[In, Out any] = func(ctx context.Context, in In, cause error) (Out, error)

// Value returns a fallback that always answers v. Name the input's type:
// Value[int](guest).
func Value[In, Out any](v Out) Func[In, Out] {
	return func(context.Context, In, error) (Out, error) { return v, nil }
}

// Do calls run and, if it fails, fn. A nil fn is no fallback. A call whose
// context is cancelled, before or during fn, gets no answer from it. A panic in
// fn becomes a *command.PanicError in the returned error.
func Do[In, Out any](ctx context.Context, in In, run func(context.Context, In) (Out, error), fn Func[In, Out]) (Out, error) {
	value, cause := run(ctx, in)
	if cause == nil || fn == nil || errs.Canceled(ctx) {
		return value, cause
	}
	answer, verdict, err := Call(ctx, fn, in, cause, nil)
	if verdict == Answered {
		return answer, nil
	}
	return value, err
}
