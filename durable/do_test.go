package durable_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/retrypolicy"
)

func TestDoReturnsTheResultWithEachAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: succeedsAt(3), Policy: every(time.Minute, 5)})
		began := time.Now()
		result, err := n.kind.Do(t.Context(), "a", "hello")
		require.NoError(t, err)
		require.Equal(t, "hello", result.Value)
		require.Equal(t, durable.Succeeded, result.State)
		require.Len(t, result.History, 3)
		for i, a := range result.History {
			require.Equal(t, i+1, a.Number)
			require.Equal(t, time.Duration(i)*time.Minute, a.Started.Sub(began))
			require.Equal(t, i < 2, errors.Is(a.Err(), errDown))
		}
		require.Equal(t, "down", n.get("a").History[0].Err().Error())
	})
}

func TestFirstTrySuccessTakesTwoCommitsAndNoRead(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		n.work()
		var commits, gets atomic.Int32
		n.link.set(func(_ context.Context, method string, send func() error) error {
			if counter := map[string]*atomic.Int32{"Commit": &commits, "Get": &gets}[method]; counter != nil {
				counter.Add(1)
			}
			return send()
		})
		require.NoError(t, (<-n.start(t.Context(), "a", "a")).err)
		n.enqueue("b")
		pass(0)
		require.EqualValues(t, 4, commits.Load())
		require.Zero(t, gets.Load())
		require.Equal(t, durable.Succeeded, n.get("b").State)
	})
}

func TestIDIsAnIdempotencyKey(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		s := spec{Run: succeedsAt(2), Policy: every(time.Minute, 2)}
		here, there := plain(t, store, s), plain(t, store, s)
		other := plain(t, store, spec{Kind: "other", Run: echo})
		there.work()
		answers := []<-chan answer{here.start(t.Context(), "a", "x"), here.start(t.Context(), "a", "x"), there.start(t.Context(), "a", "x")}
		for _, n := range []*node{here, there} {
			require.ErrorIs(t, (<-n.start(t.Context(), "a", "y")).err, durable.ErrConflict)
			require.ErrorIs(t, n.kind.Enqueue(t.Context(), "a", "y"), durable.ErrConflict)
			require.NoError(t, n.kind.Enqueue(t.Context(), "a", "x"))
		}
		require.ErrorContains(t, other.kind.Enqueue(t.Context(), "a", "x"), `of the kind "test"`)
		_, err := other.kind.Wait(t.Context(), "a")
		require.ErrorIs(t, err, durable.ErrConflict)

		pass(2 * time.Minute)
		for _, done := range append(answers, there.start(t.Context(), "a", "x")) {
			a := <-done
			require.NoError(t, a.err)
			require.Equal(t, "x", a.Value)
		}
		require.EqualValues(t, 2, here.runs.Load())
		require.Zero(t, there.runs.Load(), "Do keeps its job through the waits")
	})
}

func TestInputStoredBeforeAFieldWasAddedIsTheSame(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		type before struct{ A int }
		type after struct{ B, A int }
		require.NoError(t, register(t, store, func(context.Context, before) (int, error) { return 0, nil }).Enqueue(t.Context(), "a", before{1}))
		kind := register(t, store, func(_ context.Context, in after) (int, error) { return in.A, nil })
		require.ErrorIs(t, kind.Enqueue(t.Context(), "a", after{A: 1, B: 2}), durable.ErrConflict)
		result, err := kind.Do(t.Context(), "a", after{A: 1})
		require.NoError(t, err)
		require.Equal(t, 1, result.Value)
	})
}

func register[In, Out any](t *testing.T, store durable.Store, run func(context.Context, In) (Out, error)) *durable.Kind[In, Out] {
	kind, err := durable.Register(plain(t, store, spec{Run: echo}).Queue, durable.Spec[In, Out]{Kind: "typed", Run: run})
	require.NoError(t, err)
	return kind
}

func TestJobStaysStoredWhenDosContextEnds(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: succeedsAt(3), Policy: every(time.Minute, 3)})
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		left, err := n.kind.Do(ctx, "a", "x")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, 90*time.Second, time.Since(began))
		require.Equal(t, durable.Waiting, left.State)
		require.Empty(t, n.get("a").Owner)

		result, err := n.kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.Equal(t, 3, result.Attempt)
		require.Equal(t, 2*time.Minute, time.Since(began))
		require.Equal(t, 2*time.Minute, n.seen(durable.Resumed)[0].Due.Sub(began))

		_, err = n.kind.Do(ctx, "b", "x")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, []string{"a"}, n.ids(durable.Filter{}))
	})
}

func TestPolicyDecidesHowAJobEnds(t *testing.T) {
	returning := func(err error) func(context.Context, string) (string, error) {
		return func(context.Context, string) (string, error) { return "", err }
	}
	three := every(time.Second, 3)
	for name, c := range map[string]struct {
		spec     spec
		attempts int
		reason   durable.Reason
		matches  []error
	}{
		"exhausted":     {spec{Run: failing, Policy: three}, 3, durable.OutOfAttempts, []error{retrypolicy.ErrExhausted, errDown}},
		"permanent":     {spec{Run: returning(retrypolicy.Permanent(errDown)), Policy: three.Default("d")}, 1, durable.NotRetryable, []error{errDown}},
		"stopped on":    {spec{Run: failing, Policy: three.StopOn(errDown)}, 1, durable.NotRetryable, []error{errDown}},
		"refused":       {spec{Run: returning(nil), Policy: three.FailIf(retrypolicy.IsZero)}, 3, durable.OutOfAttempts, []error{retrypolicy.ErrRefused}},
		"out of time":   {spec{Run: failing, Policy: every(time.Minute, 99).MaxElapsed(150 * time.Second)}, 3, durable.OutOfTime, []error{errDown}},
		"timed out":     {spec{Run: blocking, Policy: three, Timeout: time.Second}, 3, durable.OutOfAttempts, []error{durable.ErrTimedOut, context.DeadlineExceeded}},
		"policy panics": {spec{Run: failing, Policy: three.RetryIf(func(error) bool { panic("oops") })}, 1, durable.NotRetryable, []error{errDown}},
		"by job":        {spec{Run: failing, PolicyFor: func(in, _ string) *retrypolicy.Policy[string] { return every(0, len(in)) }}, 5, durable.OutOfAttempts, []error{errDown}},
		"goexit": {spec{Run: func(context.Context, string) (string, error) { runtime.Goexit(); return "", nil }},
			1, durable.NotRetryable, []error{guard.ErrGoexit}},
		"panics": {spec{Run: func(context.Context, string) (string, error) { panic(errDown) }}, 1, durable.NotRetryable, []error{errDown}},
		"large result": {spec{Run: func(context.Context, string) (string, error) { return strings.Repeat("x", durable.MaxPayload), nil }},
			1, durable.NotRetryable, []error{durable.ErrTooLarge}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *durable.MemoryStore) {
				n := newNode(t, store, durable.Options{Concurrency: 1}, c.spec)
				result, err := n.kind.Do(t.Context(), "a", "input")
				for _, target := range c.matches {
					require.ErrorIs(t, err, target)
				}
				require.Equal(t, durable.Failed, result.State)
				require.Equal(t, c.reason, result.Failure.Reason)
				require.EqualValues(t, c.attempts, n.runs.Load())

				_, stored := n.kind.Do(t.Context(), "a", "input")
				require.EqualError(t, stored, err.Error())
				for _, kept := range []error{retrypolicy.ErrExhausted, durable.ErrTimedOut, context.DeadlineExceeded, durable.ErrTooLarge} {
					require.Equal(t, errors.Is(err, kept), errors.Is(stored, kept), kept)
				}
				require.Error(t, (<-n.start(t.Context(), "b", "input")).err, "the slot came back")
			})
		})
	}
}

func TestPolicysDefaultAndSubscribers(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var failures []retrypolicy.Failure[string]
		asked := retrypolicy.After(errDown, 5*time.Second)
		n := plain(t, store, spec{
			Run:    func(context.Context, string) (string, error) { return "half", asked },
			Policy: every(time.Second, 2).Default("default").OnFailure(func(f retrypolicy.Failure[string]) { failures = append(failures, f) }),
		})
		result, err := n.kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.Equal(t, "default", result.Value)
		require.Equal(t, []retrypolicy.Failure[string]{
			{Attempt: 1, Err: asked, Result: "half", Wait: 5 * time.Second},
			{Attempt: 2, Err: asked, Result: "half", Verdict: retrypolicy.OutOfAttempts},
		}, failures)
	})
}

func TestHistoryAndErrorTextAreCapped(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Policy: every(time.Second, 100), Run: func(ctx context.Context, _ string) (string, error) {
			info, _ := durable.Current(ctx)
			return "", fmt.Errorf("%d \xff%s", info.Attempt, strings.Repeat("é", 1<<12))
		}})
		_, err := n.kind.Do(t.Context(), "a", "x")
		exhausted, ok := errors.AsType[*retrypolicy.ExhaustedError](err)
		require.True(t, ok)
		require.Len(t, exhausted.Attempts, 10)
		history := n.get("a").History
		require.Len(t, history, durable.MaxHistory)
		require.Equal(t, []int{1, 82, 100}, []int{history[0].Number, history[1].Number, history[19].Number})
		require.Less(t, len(history[0].Error), 1100)
	})
}

func TestHandlerThatIgnoresItsLimitIsLeftBehindWithItsSlot(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{Concurrency: 1}, spec{Timeout: time.Second, Policy: every(0, 2), Run: func(ctx context.Context, in string) (string, error) {
			if info, _ := durable.Current(ctx); info.Attempt == 1 {
				time.Sleep(time.Minute)
			} else {
				time.Sleep(1500 * time.Millisecond) // late, but within the grace
			}
			return in, nil
		}})
		began := time.Now()
		result, err := n.kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.ErrorIs(t, result.History[0].Err(), durable.ErrTimedOut)
		require.Equal(t, 2*time.Second, result.History[0].Ended.Sub(began))
		require.Equal(t, time.Minute, result.History[1].Started.Sub(began))
	})
}

func TestHandlerGetsAttemptKeyTokenAndTheCallersValues(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		type key struct{}
		var infos []durable.Info
		run := func(ctx context.Context, in string) (string, error) {
			info, _ := durable.Current(ctx)
			infos = append(infos, info)
			return succeedsAt(2)(ctx, in+ctx.Value(key{}).(string))
		}
		n := plain(t, store, spec{Run: run, Then: []durable.Step[string, string]{
			{Name: "next", Run: func(ctx context.Context, _, previous string) (string, error) { return run(ctx, previous) }},
		}})
		result, err := n.kind.Do(context.WithValue(t.Context(), key{}, "!"), "a", "x")
		require.NoError(t, err)
		require.Equal(t, "x!!", result.Value)
		var got []string
		var token int64
		for _, info := range infos {
			got = append(got, fmt.Sprint(info.Kind, " ", info.ID, " ", info.Step, " ", info.Key, " ", info.Attempt))
			require.Greater(t, info.Token, token)
			token = info.Token
		}
		require.Equal(t, []string{"test a run a 1", "test a run a 2", "test a next a/next 1", "test a next a/next 2"}, got)
		_, ok := durable.Current(t.Context())
		require.False(t, ok)
	})
}

func TestEventsTellAJobsStory(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: failing, Policy: every(time.Minute, 2)})
		var story []string
		n.Subscribe(func(durable.Event) { panic("oops") })
		stop := n.Subscribe(func(e durable.Event) {
			if e.Kind == durable.AttemptFailed && !e.Due.IsZero() {
				story = append(story, e.Due.Sub(e.Time).String())
			}
			story = append(story, fmt.Sprint(e.Kind, " ", e.Attempt, " ", n.get(e.ID).State, " ", errors.Is(e.Err, errDown)))
		})
		finished := 0
		n.Subscribe(func(durable.Event) { finished++ }, durable.JobFailed, durable.JobSucceeded)
		<-n.start(t.Context(), "a", "x")
		stop()
		<-n.start(t.Context(), "b", "x")
		require.Equal(t, []string{
			"enqueued 0 running false", "attempt_started 1 running false", "1m0s", "attempt_failed 1 waiting true",
			"attempt_started 2 running false", "attempt_failed 2 failed true", "job_failed 2 failed true",
		}, story)
		require.Equal(t, 2, finished)
	})
}
