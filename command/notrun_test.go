package command_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/witness"
)

func rejecting(t *testing.T, s spec) *rig { return newRig(t, s, "circuit.mode", "force_open") }

func TestNotRunIsTrueOfJoinedErrorsOnlyIfItIsTrueOfEach(t *testing.T) {
	rejection := rejecting(t, spec{}).do(returns(1)).Err
	assert.True(t, command.NotRun(fmt.Errorf("wrapped: %w", rejection)))
	assert.True(t, command.NotRun(errors.Join(rejection, rejection)))
	assert.False(t, command.NotRun(errors.Join(rejection, errDown)))
	assert.False(t, command.NotRun(errors.Join(errDown, rejection)))
}

func TestNotRunIsNeverThatOfAnInnerCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		rejection := rejecting(t, spec{}).do(returns(1)).Err

		_, err := newStreamRig(t, streamSpec{}).read(script{returns(1), fails(rejection)})
		require.ErrorIs(t, err, rejection)
		assert.False(t, command.NotRun(err), "a stream that had given an item")

		b := command.Must(command.NewBatch(command.NewRegistry(), batchSpec{Name: "b", Run: func(context.Context, []int) (results, error) {
			time.Sleep(time.Second)
			return results{1: {Err: rejection}}, nil
		}}))
		_, err = b.Get(t.Context(), 1)
		require.ErrorIs(t, err, rejection)
		assert.False(t, command.NotRun(err), "one key of a batch")

		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(500*ms, func() { cancel(rejection) }) // as an errgroup does
		_, err = b.Get(ctx, 1)
		require.ErrorIs(t, err, rejection)
		assert.False(t, command.NotRun(err), "the cause of a caller's context")
	})
}

func TestWitnessKnowsWhetherADependencyWasReached(t *testing.T) {
	declines := func(_ context.Context, _ action, cause error) (int, error) { return 0, cause }
	for name, c := range map[string]struct {
		spec     spec
		rejected bool
		do       action
		reached  bool
	}{
		"a success":              {do: returns(1), reached: true},
		"a failure":              {do: fails(errDown), reached: true},
		"a timeout":              {do: hangs, reached: true},
		"a run that is not sent": {do: fails(command.NotSent(errDown))},
		"a rejection":            {rejected: true},
		"a fallback's answer":    {spec: spec{Fallback: spare}, rejected: true, reached: true},
		"a fallback's refusal":   {spec: spec{Fallback: declines}, rejected: true},
	} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, c.spec)
			if c.rejected {
				r = rejecting(t, c.spec)
			}
			outer, job := witness.With(t.Context(), true)
			ctx, inner := witness.With(outer, true)
			r.ExecuteResult(ctx, c.do)
			assert.Equal(t, []bool{c.reached, c.reached}, []bool{job.Reached(), inner.Reached()}, name)
		})
	}
}

func TestACallInFlightCountsAsHavingReachedItsDependency(t *testing.T) {
	bubble(t, func(t *testing.T) {
		ctx, w := witness.With(t.Context(), true)
		newRig(t, spec{}).ExecuteAsync(ctx, hangs)
		assert.True(t, w.Reached())
		synctest.Wait()
		assert.True(t, w.Reached())
	})
}

func TestARejectionThatPutsAJobOffIsNoFailure(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := rejecting(t, spec{})
		b := command.Must(command.NewBatch(r.reg, batchSpec{Name: "dep", Run: records}))
		ctx, _ := witness.With(t.Context(), true)
		r.ExecuteResult(ctx, returns(1))
		_, err := b.Get(ctx, 1)
		require.True(t, command.NotRun(err))
		st := r.Stats()
		assert.Equal(t, []uint64{2, 2, 0}, []uint64{st.Calls, st.PutOff, st.Failed})
		assert.NotContains(t, r.kinds(), events.CallFailed)

		newRig(t, spec{}).ExecuteResult(ctx, returns(1))
		r.ExecuteResult(ctx, returns(1))
		assert.EqualValues(t, 1, r.Stats().Failed, "the attempt has reached a dependency, and so counts")
	})
}

func TestAnUnknownSourcePrints(t *testing.T) {
	assert.Equal(t, "Source(9)", command.Source(9).String())
}
