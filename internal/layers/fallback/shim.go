// Package fallback is a temporary shim for the public package fallback.
package fallback

import (
	"context"

	public "github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/internal/guard"
)

const (
	Answered = public.Answered
	Declined = public.Declined
	Canceled = public.Canceled
	Failed   = public.Failed
	Panicked = public.Panicked
)

func Call[In, Out any](ctx context.Context, g *guard.Guard, fn public.Func[In, Out], in In, cause error) (Out, public.Verdict, error) {
	return public.Call(ctx, fn, in, cause, func(e *guard.PanicError) { g.Log("a fallback", e) })
}
