package attempt

import "context"

// KeepKey is the context key under which [Keep] finds the attempt.
type KeepKey struct{}

// kept is a list of the contexts that Keep made in one attempt.
type kept struct {
	cancel context.CancelCauseFunc
	alarm  *alarm
	next   *kept
}

// dropped stands in for the list once the attempt has failed.
var dropped = new(kept)

// Keep returns a context with ctx's values that ends when the attempt around
// ctx is dropped or its caller's context ends.
func Keep(ctx context.Context) (context.Context, context.CancelFunc) {
	kept, cancel := KeepCause(ctx)
	return kept, func() { cancel(nil) }
}

// KeepCause is Keep with a cancel function that takes a cause.
func KeepCause(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	c, ok := ctx.Value(KeepKey{}).(*Context)
	if !ok {
		return context.WithCancelCause(ctx)
	}
	base := c.parent
	if b, ok := base.(*branch); ok {
		base = b.trunk
	}
	if ctx != context.Context(c) {
		base = &overlay{Context: base, values: context.WithoutCancel(ctx)}
	}
	out, cancel := context.WithCancelCause(base)
	for k := (&kept{cancel: cancel, alarm: c.watch()}); ; {
		k.next = c.kept.Load()
		if k.next == dropped {
			cancel(c.dropCause())
			break
		}
		added := c.kept.CompareAndSwap(k.next, k)
		if added {
			break
		}
	}
	return out, cancel
}

// Drop ends the contexts that Keep made, or will make, in this attempt.
func (c *Context) Drop() {
	for k := c.kept.Swap(dropped); k != nil && k != dropped; k = k.next {
		k.cancel(c.dropCause())
	}
}

func (c *Context) dropCause() error {
	if c.End() == Expired {
		return context.DeadlineExceeded
	}
	return context.Cause(c.parent)
}

// overlay has the lifetime of one context and the values of another.
type overlay struct {
	context.Context
	values context.Context // cannot be cancelled, so the lookup of the canceller falls through
}

func (o *overlay) Value(key any) any {
	if v := o.values.Value(key); v != nil {
		return v
	}
	return o.Context.Value(key)
}

type branch struct {
	context.Context
	trunk context.Context
}

// lost reports whether ctx is a branch whose race another has won.
func lost(ctx context.Context) bool {
	b, ok := ctx.(*branch)
	return ok && b.Err() != nil && b.trunk.Err() == nil
}

// Branch is context.WithCancel for attempts that race each other. What such an
// attempt keeps lives under ctx, so the winner's branch can be cancelled too.
func Branch(ctx context.Context) (context.Context, context.CancelFunc) {
	child, cancel := context.WithCancel(ctx)
	return &branch{Context: child, trunk: ctx}, cancel
}
