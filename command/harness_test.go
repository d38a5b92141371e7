package command_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var (
	errDown     = errors.New("down")
	errNotFound = errors.New("not found")
)

type (
	// An action is a call's input: what its Run does.
	action = func(context.Context) (int, error)
	spec   = command.Spec[action, int]
	result = command.Result[int]
)

func returns(v int) action                { return func(context.Context) (int, error) { return v, nil } }
func fails(err error) action              { return func(context.Context) (int, error) { return 0, err } }
func panics(context.Context) (int, error) { panic("boom") }

// after ignores its context for d, then does next.
func after(d time.Duration, next action) action {
	return func(ctx context.Context) (int, error) {
		time.Sleep(d)
		return next(ctx)
	}
}

// within is after, but stops when its context ends.
func within(d time.Duration, next action) action {
	return func(ctx context.Context) (int, error) {
		select {
		case <-clock.After(d):
			return next(ctx)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

var hangs = within(time.Hour, returns(0))

// inTurn does the next of its actions each time, and then the last for ever.
func inTurn(actions ...action) action {
	var n atomic.Int64
	return func(ctx context.Context) (int, error) { return actions[min(int(n.Add(1)), len(actions))-1](ctx) }
}

func oneKey(context.Context, action) string { return "key" }

func spare(context.Context, action, error) (int, error) { return -1, nil }

func classify(err error) command.Class {
	if errors.Is(err, errNotFound) {
		return command.Answer
	}
	return command.Failure
}

func refuseNegative(v int) error {
	if v < 0 {
		return errors.New("negative: " + strconv.Itoa(v))
	}
	return nil
}

// rig is a command that runs its input, and a record of what happened.
type rig struct {
	*command.Command[action, int]
	t    *testing.T
	reg  *command.Registry
	runs atomic.Int64

	mu        sync.Mutex
	events    []events.Event
	discarded []int
}

// newRig makes the command "dep", with settings as pairs of key and value.
// fixed returns the settings with the classic circuit: fixed numbers, and nothing learned.
func fixed(settings ...string) []string {
	return append([]string{"circuit.failure_rate", "0.5", "circuit.open_for", "5s"}, settings...)
}

func newRig(t *testing.T, s spec, settings ...string) *rig {
	r := &rig{t: t, reg: command.NewRegistry(command.AllowChaos())}
	s.Name = "dep"
	s.Run = func(ctx context.Context, do action) (int, error) {
		r.runs.Add(1)
		return do(ctx)
	}
	s.Discard = func(_ action, v int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.discarded = append(r.discarded, v)
	}
	r.Command = command.Must(command.New(r.reg, s))
	r.set(settings...)
	r.reg.Events().Observe(func(_ context.Context, e events.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
	})
	return r
}

func pairs(list ...string) map[string]string {
	m := make(map[string]string)
	for i := 0; i < len(list); i += 2 {
		m[list[i]] = list[i+1]
	}
	return m
}

func (r *rig) set(settings ...string) {
	r.t.Helper()
	require.NoError(r.t, r.reg.Set("dep", pairs(settings...)))
}

func (r *rig) do(a action) result { return r.ExecuteResult(r.t.Context(), a) }

func (r *rig) repeat(n int, a action) {
	for range n {
		r.do(a)
	}
}

// start begins a call and lets it run until it blocks.
func (r *rig) start(a action) (<-chan result, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.t.Context())
	r.t.Cleanup(cancel)
	answer := r.ExecuteAsync(ctx, a)
	synctest.Wait()
	return answer, cancel
}

func (r *rig) doWithin(d time.Duration, a action) result {
	ctx, cancel := context.WithTimeout(r.t.Context(), d)
	defer cancel()
	return r.ExecuteResult(ctx, a)
}

// kinds returns and forgets the kinds of the events so far.
func (r *rig) kinds() (kinds []events.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		kinds = append(kinds, e.Kind)
	}
	r.events = nil
	return kinds
}

func (r *rig) count(kind events.Kind) int {
	st := r.Stats()
	return int(st.Count(kind))
}

func (r *rig) discards() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]int(nil), r.discarded...)
}

// bubble runs a test on a fake clock, then lets what it left behind finish.
func bubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(2 * time.Hour)
		test(t)
	})
}

// bothModes runs a test with Run on a goroutine of its own, and inline.
func bothModes(t *testing.T, test func(t *testing.T, inline string)) {
	for _, inline := range []string{"false", "true"} {
		t.Run("inline="+inline, func(t *testing.T) { bubble(t, func(t *testing.T) { test(t, inline) }) })
	}
}

func took(fn func()) time.Duration {
	began := time.Now()
	fn()
	return time.Since(began)
}

func named(reg *command.Registry, name, group string, settings func(*config.Settings)) (*command.Command[action, int], error) {
	return command.New(reg, spec{
		Name: name, Group: group, Settings: settings,
		Run: func(ctx context.Context, do action) (int, error) { return do(ctx) },
	})
}
