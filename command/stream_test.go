package command_test

import (
	"context"
	"io"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

type (
	items = iter.Seq2[int, error]
	// A script is a stream's input: each action makes one item.
	script     = []action
	streamSpec = command.Spec[func() script, items]
)

func play(ctx context.Context, s script) items {
	return func(yield func(int, error) bool) {
		for _, do := range s {
			if !yield(do(ctx)) {
				return
			}
		}
	}
}

// streamRig is a streaming command that plays its input.
type streamRig struct {
	*command.Stream[func() script, int]
	t   *testing.T
	reg *command.Registry
}

func newStreamRig(t *testing.T, s streamSpec, settings ...string) *streamRig {
	reg := command.NewRegistry()
	s.Name = "dep"
	if s.Run == nil {
		s.Run = func(ctx context.Context, next func() script) (items, error) { return play(ctx, next()), nil }
	}
	r := &streamRig{Stream: command.Must(command.NewStream(reg, s)), t: t, reg: reg}
	require.NoError(t, reg.Set("dep", pairs(settings...)))
	return r
}

// read ranges over one call, whose attempts play the scripts in turn.
func (r *streamRig) read(scripts ...script) (got []int, _ error) {
	return r.readUnder(r.t.Context(), scripts...)
}

func (r *streamRig) readUnder(ctx context.Context, scripts ...script) (got []int, _ error) {
	var n atomic.Int64
	for item, err := range r.Execute(ctx, func() script { return scripts[min(int(n.Add(1)), len(scripts))-1] }) {
		if err != nil {
			return got, err
		}
		got = append(got, item)
	}
	return got, nil
}

func TestStreamIsACallUntilItEnds(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newStreamRig(t, streamSpec{}, "timeout.inline", inline, "bulkhead.limit", "1", "bulkhead.queue", "0")
		done := make(chan []int)
		go func() { done <- command.Must(r.read(script{returns(1), within(time.Minute, returns(2))})) }()
		time.Sleep(30 * time.Second)
		st := r.Stats()
		assert.Equal(t, []int{1, 0}, []int{st.Streams, int(st.Calls)})
		assert.ErrorIs(t, errOf(r.read(script{})), bulkhead.ErrFull)
		assert.Equal(t, []int{1, 2}, <-done)
		assert.Empty(t, command.Must(r.read(script{})))
		st = r.Stats()
		assert.Equal(t, []int{0, 0, 2}, []int{st.Streams, st.InFlight, int(st.Succeeded)})
		assert.Less(t, st.Latency.Quantile(1), time.Second, "the time to the first item")
	})
}

func TestHowAStreamEndsIsItsOutcome(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newStreamRig(t, streamSpec{Classify: classify}, "circuit.min_calls", "3", "circuit.failure_rate", "0.5", "retry.enabled", "on")
		for item, err := range r.Execute(t.Context(), func() script { return script{returns(1), hangs} }) {
			assert.NoError(t, err)
			assert.Equal(t, 1, item)
			break
		}
		assert.Equal(t, errNotFound, errOf(r.read(script{returns(1), fails(errNotFound)})))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		assert.ErrorIs(t, errOf(r.readUnder(ctx, script{returns(1), hangs})), context.Canceled)
		synctest.Wait()
		st := r.Stats()
		assert.Equal(t, []uint64{2, 1, 0}, []uint64{st.Succeeded, st.Canceled, st.Failed})

		for range 2 {
			got, err := r.read(script{returns(1), fails(errDown)}, script{returns(2)})
			assert.Equal(t, []int{1}, got, "never retried once the caller has an item")
			assert.Equal(t, errDown, err)
		}
		assert.EqualValues(t, 2, r.Stats().Failed)
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
	})
}

func TestStreamIsRetriedAndFallenBackFromUntilItsFirstItem(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := streamSpec{Fallback: func(ctx context.Context, _ func() script, _ error) (items, error) {
			return play(ctx, script{returns(-1)}), nil
		}}
		r := newStreamRig(t, s, "retry.enabled", "on", "timeout.first_data", "20s")
		var attempts int
		r.reg.Events().Observe(func(_ context.Context, e events.Event) { attempts = e.Attempt }, events.CallSucceeded)
		assert.Equal(t, []int{1, 2}, command.Must(r.read(script{fails(errDown)}, script{hangs}, script{within(10*time.Second, returns(1)), within(time.Minute, returns(2))})))
		assert.Equal(t, 3, attempts)
		assert.Equal(t, []int{-1}, command.Must(r.read(script{fails(errDown)})))
		st := r.Stats()
		assert.Equal(t, []int{2, 1, 0, 0}, []int{int(st.Calls), int(st.Count(events.TimedOut)), st.Streams, st.InFlight})

		s.AtMostOnce = true
		r = newStreamRig(t, s, "retry.enabled", "on")
		assert.Equal(t, []int{-1}, command.Must(r.read(script{fails(errDown)}, script{returns(1)})))
		assert.Equal(t, []int{1}, command.Must(r.read(script{fails(command.NotSent(errDown))}, script{returns(1)})))
	})
}

func TestSilenceIsBoundedOnlyWhileAReadWaits(t *testing.T) {
	deaf := after(time.Hour, returns(9))
	for _, c := range []struct {
		settings []string
		script   script
		want     timeout.ExceededError
	}{
		{nil, script{returns(1), deaf}, timeout.ExceededError{Limit: 5 * time.Minute, Idle: true}},
		{[]string{"timeout.idle", "7s"}, script{deaf}, timeout.ExceededError{Limit: 7 * time.Second, Idle: true}},
		{[]string{"timeout.first_data", "2s"}, script{deaf}, timeout.ExceededError{Limit: 2 * time.Second, FirstData: true}},
		{[]string{"timeout.total", "9s"}, script{deaf}, timeout.ExceededError{Limit: 9 * time.Second, Total: true}},
	} {
		bubble(t, func(t *testing.T) {
			r := newStreamRig(t, streamSpec{}, c.settings...)
			var exceeded *timeout.ExceededError
			assert.Equal(t, c.want.Limit, took(func() { require.ErrorAs(t, errOf(r.read(c.script)), &exceeded) }))
			assert.Equal(t, c.want, *exceeded)
			synctest.Wait()
			st := r.Stats()
			assert.Equal(t, []uint64{1, 1}, []uint64{st.Failed, st.Count(events.TimedOut)})
		})
	}
	bubble(t, func(t *testing.T) {
		r := newStreamRig(t, streamSpec{}, "timeout.idle", "2s", "timeout.total", "3s")
		steady := within(time.Second, returns(1))
		for _, err := range r.Execute(t.Context(), func() script { return script{steady, steady, steady, steady} }) {
			require.NoError(t, err)
			time.Sleep(10 * time.Minute)
		}
	})
}

func TestSequenceThatCrashesFailsItsCall(t *testing.T) {
	quiet.Capture(t)
	for _, s := range []script{{panics}, {exits}, {returns(1), panics}, {returns(1), exits}} {
		bubble(t, func(t *testing.T) {
			r := newStreamRig(t, streamSpec{}, "retry.enabled", "on")
			assert.ErrorAs(t, errOf(r.read(s, script{returns(2)})), new(*command.PanicError))
			st := r.Stats()
			assert.Equal(t, []int{1, 1, 0}, []int{int(st.Failed), int(st.Count(events.Panicked)), st.InFlight})
		})
	}
}

func TestSequenceThatLostAHedgeIsDiscarded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var runs, discards atomic.Int64
		r := newStreamRig(t, streamSpec{
			Hedge: true, Discard: func(func() script, items) { discards.Add(1) },
			Run: func(ctx context.Context, _ func() script) (items, error) {
				n := int(runs.Add(1))
				time.Sleep(time.Duration(2-n) * time.Second)
				return play(ctx, script{returns(n), within(time.Minute, returns(n))}), nil
			},
		}, "hedge.enabled", "on", "hedge.delay", "10ms")
		assert.Equal(t, []int{2, 2}, command.Must(r.read(nil)))
		st := r.Stats()
		assert.Equal(t, []int{1, 0, 0}, []int{int(discards.Load()), st.InFlight, st.Streams})
	})
}

func TestStreamCannotBeShared(t *testing.T) {
	_, err := command.NewStream(command.NewRegistry(), streamSpec{Name: "dep", CacheKey: func(context.Context, func() script) string { return "k" }})
	assert.ErrorContains(t, err, "read only once")
}

// body is a result such as an adapter's.
type body struct{ *stream.Stream }

func (body) Streaming() {}

func bodies(t *testing.T, run func(*stream.Stream), settings ...string) *command.Command[int, body] {
	reg := command.NewRegistry()
	cmd := command.Must(command.New(reg, command.Spec[int, body]{Name: "dep", Run: func(ctx context.Context, _ int) (body, error) {
		s := stream.Of(ctx)
		run(s)
		return body{s}, ctx.Err()
	}}))
	require.NoError(t, reg.Set("dep", pairs(settings...)))
	return cmd
}

func TestBodyThatNobodyReadsHoldsNothingForLong(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cmd := bodies(t, func(s *stream.Stream) { s.Open(stream.Options{Idle: time.Minute, Unread: time.Second}) },
			"bulkhead.limit", "1", "bulkhead.queue", "0")
		forgotten := command.Must(cmd.Execute(t.Context(), 0))
		assert.ErrorIs(t, errOf(cmd.Execute(t.Context(), 0)), bulkhead.ErrFull)
		time.Sleep(time.Second + ms)
		late := command.Must(cmd.Execute(t.Context(), 0))
		time.Sleep(2 * time.Second)
		late.BeginRead()
		late.EndRead(false)
		assert.Equal(t, io.ErrUnexpectedEOF, late.End(io.ErrUnexpectedEOF))
		assert.EqualValues(t, 2, cmd.Stats().Failed, "its outcome still counts")

		time.Sleep(time.Minute)
		assert.Equal(t, []int{0, 1}, []int{cmd.Stats().Streams, int(cmd.Stats().Succeeded)})
		require.NoError(t, forgotten.Err(), "it can still be read")
		forgotten.BeginRead()
		assert.Equal(t, time.Minute, took(func() { <-forgotten.Done() }))
		assert.ErrorIs(t, forgotten.End(context.Canceled), timeout.ErrExceeded)
		assert.EqualValues(t, 3, cmd.Stats().Calls)
	})
}

func TestProgressRestartsTheTimeLimitButNotTheTotal(t *testing.T) {
	upload := func(s *stream.Stream) {
		for range 8 {
			_, _ = within(time.Second, returns(0))(s)
			s.Progress()
		}
	}
	bothModes(t, func(t *testing.T, inline string) {
		assert.NoError(t, errOf(bodies(t, upload, "timeout.inline", inline).Execute(t.Context(), 0)))
		assert.Equal(t, 6500*ms, took(func() {
			err := errOf(bodies(t, upload, "timeout.inline", inline, "timeout.total", "6.5s").Execute(t.Context(), 0))
			assert.ErrorContains(t, err, "total time limit")
		}))
	})
}
