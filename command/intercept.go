package command

import (
	"context"
	"slices"

	"github.com/resilient/resilient/internal/guard"
)

// Interceptor runs as a call to the named command begins. It returns the
// context for the rest of the call, derived from ctx: Run, the fallback and the
// call's observers all see it. Tracing starts its spans here, and ends them on
// the call's final event.
type Interceptor func(ctx context.Context, command string) context.Context

// Intercept adds fn to every call that begins until stop is called. Its panics
// are logged and contained.
func (r *Registry) Intercept(fn Interceptor) (stop func()) {
	r.editInterceptors(func(all []*Interceptor) []*Interceptor { return append(all, &fn) })
	return func() {
		r.editInterceptors(func(all []*Interceptor) []*Interceptor {
			return slices.DeleteFunc(all, func(other *Interceptor) bool { return other == &fn })
		})
	}
}

func (r *Registry) editInterceptors(change func([]*Interceptor) []*Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []*Interceptor
	if old := r.interceptors.Load(); old != nil {
		all = slices.Clone(*old)
	}
	if all = change(all); len(all) == 0 {
		r.interceptors.Store(nil)
	} else {
		r.interceptors.Store(&all)
	}
}

func intercept(ctx context.Context, name string, all []*Interceptor) context.Context {
	for _, fn := range all {
		guard.Contain("an interceptor", func() {
			if next := (*fn)(ctx, name); next != nil {
				ctx = next
			}
		})
	}
	return ctx
}
