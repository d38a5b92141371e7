package command

import (
	"context"
)

// Interceptor runs as a call to the named command begins. It returns the
// context for the rest of the call, derived from ctx: Run, the fallback and the
// call's observers all see it. Tracing starts its spans here, and ends them on
// the call's final event.
type Interceptor func(ctx context.Context, command string) context.Context

// Intercept adds fn to every call that begins until stop is called. Its panics
// are logged and contained.
func (r *Registry) Intercept(fn Interceptor) (stop func()) { return r.interceptors.Add(fn) }

func (r *Registry) intercept(ctx context.Context, name string, all []*Interceptor) context.Context {
	for _, fn := range all {
		r.guard.Contain("an interceptor", func() {
			next := (*fn)(ctx, name)
			if next != nil {
				ctx = next
			}
		})
	}
	return ctx
}
