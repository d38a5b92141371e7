package durable_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func step(name string, run func(context.Context, string) (string, error)) durable.Step[string, string] {
	return durable.Step[string, string]{Name: name, Run: func(ctx context.Context, _, previous string) (string, error) {
		return run(ctx, previous+" "+name)
	}}
}

func TestCrashBetweenStepsRepeatsNone(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		skipped := step("skipped", failing)
		skipped.Skip = func(in string) bool { return in == "x" }
		s := spec{Run: succeedsAt(3), Then: []durable.Step[string, string]{skipped, step("last", succeedsAt(3))}, Policy: every(time.Second, 3)}
		first, second := plain(t, store, s), plain(t, store, s)
		first.Subscribe(func(durable.Event) { first.link.cut() }, durable.AttemptSucceeded)
		first.start(t.Context(), "a", "x")
		pass(3 * time.Second)
		first.crash()

		result, err := second.kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.Equal(t, "x last", result.Value)
		require.Len(t, result.History, 6)
		require.Zero(t, second.runs.Load())
	})
}

func TestGiveUpStepHasAttemptsOfItsOwn(t *testing.T) {
	for want, succeedsOn := range map[string]int{"": 30, "no answer": 31} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			var told []durable.Job
			mended := false
			n := plain(t, store, spec{
				Run: echo,
				Then: []durable.Step[string, string]{step("second", func(_ context.Context, in string) (string, error) {
					if mended {
						return in, nil
					}
					return "", errDown
				})},
				OnGiveUp: func(_ context.Context, _ string, job durable.Job) error {
					if told = append(told, job); len(told) < succeedsOn {
						return errors.New("no answer")
					}
					return nil
				},
				Policy: every(time.Second, 2),
				PolicyFor: func(_, step string) *retrypolicy.Policy[string] {
					if step == durable.GiveUpStep {
						return every(time.Second, 30)
					}
					return nil
				},
			})
			result, err := n.kind.Do(t.Context(), "a", "x")
			require.ErrorIs(t, err, errDown)
			require.ErrorIs(t, told[0].Err(), retrypolicy.ErrExhausted)
			require.Len(t, told, 30)
			require.Equal(t, want, result.Failure.GiveUpError)
			require.Equal(t, "second", result.Step)
			require.Equal(t, 2, result.Attempt)

			mended = true
			_, err = n.Retry(t.Context(), "a")
			require.NoError(t, err)
			result, err = n.kind.Do(t.Context(), "a", "x")
			require.NoError(t, err)
			require.Equal(t, "x second", result.Value)
			require.EqualValues(t, 1, n.runs.Load())
		})
	}
}

func TestGiveUpStepRunsWhenTheLastAttemptDiedWithItsProcess(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var cause error
		s := spec{Run: blocking, Policy: every(0, 1), OnGiveUp: func(_ context.Context, _ string, job durable.Job) error {
			cause = job.Err()
			return nil
		}}
		first, second := plain(t, store, s), plain(t, store, s)
		first.start(t.Context(), "a", "x")
		first.crash()
		require.NoError(t, second.Drain(t.Context()))
		require.ErrorIs(t, cause, durable.ErrInterrupted)
		require.Equal(t, durable.Failed, second.get("a").State)
		require.Zero(t, second.runs.Load())
	})
}

func TestStepThatThisProcessIsNotReadyForIsLeftToAnother(t *testing.T) {
	for _, lacking := range []string{durable.RunStep, "second"} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			errNoSecret := errors.New("no secret")
			s := spec{Run: echo, Then: []durable.Step[string, string]{step("second", echo)}, Policy: every(0, 1)}
			able := plain(t, store, s)
			s.Ready = func(_, step string) error {
				if step == lacking {
					return errNoSecret
				}
				return nil
			}
			unable := plain(t, store, s)
			_, err := unable.kind.Do(t.Context(), "done", "x")
			require.ErrorIs(t, err, errNoSecret)
			require.EqualError(t, err, `job "done": no secret`)
			stop := unable.work()
			unable.enqueue("enqueued")
			pass(time.Second)
			stop()
			require.NoError(t, unable.Drain(t.Context()))
			require.ErrorIs(t, unable.seen(durable.Unreadable)[0].Err, errNoSecret)
			for _, id := range []string{"done", "enqueued"} {
				job := able.get(id)
				require.Equal(t, []any{durable.Waiting, lacking, 0, ""}, []any{job.State, job.Step, job.Attempt, job.Owner})
			}

			require.NoError(t, able.Drain(t.Context()))
			result, err := unable.kind.Do(t.Context(), "done", "x")
			require.NoError(t, err)
			require.Equal(t, "x second", result.Value)
			require.Equal(t, durable.Succeeded, able.get("enqueued").State)
		})
	}
}
