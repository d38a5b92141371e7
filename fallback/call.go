package fallback

import (
	"context"
	"fmt"
	"reflect"

	"github.com/resilient/resilient"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Verdict is what a fallback did.
type Verdict uint8

// The verdicts.
const (
	Answered Verdict = iota // the error is nil
	Declined                // the error is the cause
	Canceled                // the caller cancelled meanwhile; the error matches that and the cause
	Failed                  // the error matches the cause and the fallback's
	Panicked                // as Failed, with a *command.PanicError
)

// Call is the second half of [Do]: it asks fn to answer for a call that failed with
// cause, and says what fn did. onPanic, unless nil, is told if fn panics or ends its goroutine.
func Call[In, Out any](ctx context.Context, fn Func[In, Out], in In, cause error, onPanic func(*resilient.PanicError)) (value Out, v Verdict, err error) {
	v = Panicked
	defer func() {
		if v == Panicked {
			e := guard.Capture(recover())
			if onPanic != nil {
				onPanic(e)
			}
			err = failed(cause, e)
		}
	}()
	answer, err := fn(ctx, in, cause)
	errs.Walk(err)
	switch {
	case errs.Canceled(ctx): // whatever it returned may be cut short
		return value, Canceled, errs.After(errs.Ended(ctx), cause)
	case err == nil:
		return answer, Answered, nil
	case same(err, cause):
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
