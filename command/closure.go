package command

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/resilient/resilient/command/internal/levels"
)

var errNilRun = errors.New("command: the function is nil: pass the call to protect")

// Do runs a closure as the named command, which is made on first use or ahead
// by [Registry.Declare]. fallback may be nil. Like any Run, run may be left
// behind at the time limit, so it must hand back its result and not write to
// captured variables; for that, use [Registry.Do].
func Do[T any](ctx context.Context, reg *Registry, name string, run func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (none T, _ error) {
	if run == nil {
		return none, errNilRun
	}
	cmds, err := closureCommands(reg, name, newTyped[T])
	if err != nil {
		return none, err
	}
	cmd := cmds.bare
	if fallback != nil {
		cmd = cmds.withFallback
	}
	return cmd.Execute(ctx, closure[T]{run, fallback})
}

// Do runs a closure as the named command. Since run may write to captured
// variables, it runs on the caller's goroutine, is always waited for, and is
// never hedged; the time limit reaches it through its context.
func (r *Registry) Do(ctx context.Context, name string, run func(context.Context) error) error {
	if run == nil {
		return errNilRun
	}
	cmd, err := closureCommands(r, name, newWaited)
	if err != nil {
		return err
	}
	_, err = cmd.Execute(ctx, run)
	return err
}

type closure[T any] struct {
	run      func(context.Context) (T, error)
	fallback func(context.Context, error) (T, error)
}

type typed[T any] struct{ bare, withFallback *Command[closure[T], T] }

func newTyped[T any](e *entry) *typed[T] {
	spec := Spec[closure[T], T]{Run: func(ctx context.Context, c closure[T]) (T, error) { return c.run(ctx) }}
	bare := newCommand(e, spec)
	spec.Fallback = func(ctx context.Context, c closure[T], cause error) (T, error) { return c.fallback(ctx, cause) }
	return &typed[T]{bare: bare, withFallback: newCommand(e, spec)}
}

func newWaited(e *entry) *Command[func(context.Context) error, struct{}] {
	cmd := newCommand(e, Spec[func(context.Context) error, struct{}]{
		Run: func(ctx context.Context, run func(context.Context) error) (struct{}, error) {
			return struct{}{}, run(ctx)
		},
	})
	cmd.alwaysWait = true
	return cmd
}

// closures are the commands that run one name's closures, one item for each
// result type in use. Go has no other way to list values of different types.
type closures = atomic.Pointer[[]any]

// closureCommands returns the name's item of type *C, made on first use.
func closureCommands[C any](reg *Registry, name string, build func(*entry) *C) (*C, error) {
	var e *entry
	if reg != nil {
		e = reg.lookup(name)
	}
	if e == nil {
		var err error
		e, err = reg.register(levels.Declaration{Name: name})
		if err != nil {
			return nil, err
		}
	}
	for {
		var items []any
		old := e.closures.Load()
		if old != nil {
			items = *old
		}
		for _, item := range items {
			if c, ok := item.(*C); ok {
				return c, nil
			}
		}
		e.closures.CompareAndSwap(old, new(append(slices.Clip(items), build(e))))
	}
}
