package fallback

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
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

// Verdict is what a fallback did.
type Verdict uint8

// The verdicts.
const (
	Answered Verdict = iota // the error is nil
	Declined                // the error is the cause
	Failed                  // the error matches the cause and the fallback's
	Panicked                // as Failed, with a logged *command.PanicError
)

// Call asks fn to answer for a call that failed with cause.
func Call[In, Out any](ctx context.Context, fn Func[In, Out], in In, cause error) (value Out, v Verdict, err error) {
	v = Panicked
	defer func() {
		if v == Panicked {
			e := guard.Capture(recover())
			e.Log("a fallback")
			err = failed(cause, e)
		}
	}()
	answer, err := fn(ctx, in, cause)
	if err == nil {
		return answer, Answered, nil
	}
	if errs.Walk(err); same(err, cause) {
		return value, Declined, cause
	}
	return value, Failed, failed(cause, err)
}

// same is ==, also for errors of a type that == cannot compare.
func same(a, b error) bool {
	if reflect.ValueOf(a).Comparable() {
		return a == b //nolint:errorlint // identity is meant
	}
	return reflect.DeepEqual(a, b)
}

func failed(cause, err error) error { return fmt.Errorf("%w; the fallback failed: %w", cause, err) }

// Do calls run and, if it fails, fn. A nil fn is no fallback, and a call whose
// context was cancelled gets none: nobody is waiting for it.
func Do[In, Out any](ctx context.Context, in In, run func(context.Context, In) (Out, error), fn Func[In, Out]) (Out, error) {
	value, cause := run(ctx, in)
	if cause == nil || fn == nil || errors.Is(ctx.Err(), context.Canceled) {
		return value, cause
	}
	answer, v, err := Call(ctx, fn, in, cause)
	if v == Answered {
		return answer, nil
	}
	return value, err
}
