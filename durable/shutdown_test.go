package durable_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// startThreeWays has n run a job that its worker has found, one that Enqueue has
// started, and one in Do. Canceling the context ends the worker.
func startThreeWays(t *testing.T, n *node) (stop func(), done <-chan answer) {
	n.enqueue("claimed")
	stop = n.work()
	n.enqueue("direct")
	done = n.start(t.Context(), "done", "x")
	require.EqualValues(t, 3, n.runs.Load())
	return stop, done
}

var threeWays = []string{"claimed", "direct", "done"}

func TestShutdownLetsAttemptsFinishKeepsTheLeaseAndTakesNoNewJob(t *testing.T) {
	for _, how := range []string{"context", "Close"} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			first := plain(t, store, spec{Run: sleeping(19 * time.Second), Policy: every(0, 1)})
			second := plain(t, store, spec{Run: echo, Policy: every(0, 1)})
			stop, done := startThreeWays(t, first)
			began := time.Now()
			time.AfterFunc(time.Second, func() { first.enqueue("late") })
			time.AfterFunc(3*time.Second, func() { _ = second.Run(t.Context()) })
			if how == "Close" {
				require.NoError(t, first.Close())
				require.ErrorIs(t, first.kind.Enqueue(t.Context(), "later", "x"), durable.ErrClosed)
				require.ErrorIs(t, first.Run(t.Context()), durable.ErrClosed)
				sessions, err := store.Sessions(t.Context())
				require.NoError(t, err)
				require.Len(t, sessions, 1)
			}
			stop()
			require.NoError(t, (<-done).err)
			require.Equal(t, 19*time.Second, time.Since(began))
			require.Len(t, second.ids(durable.Filter{State: durable.Succeeded}), 4)
			require.EqualValues(t, 3, first.runs.Load())
			require.EqualValues(t, 1, second.runs.Load(), "only the job that came during the shutdown")
		})
	}
}

func TestAttemptThatAShutdownCutsOffCounts(t *testing.T) {
	for _, attempts := range []int{1, 2} {
		for how, takes := range map[string]time.Duration{"Close": 20 * time.Second, "Abort": 0, "Abort during Close": 5 * time.Second} {
			bubble(t, func(t *testing.T, store *durable.MemoryStore) {
				first := plain(t, store, spec{Run: blocking, Policy: every(time.Hour, attempts)})
				second := plain(t, store, spec{Run: echo, Policy: every(time.Hour, attempts)})
				_, done := startThreeWays(t, first)
				began := time.Now()
				if how != "Close" {
					time.AfterFunc(takes, func() { _ = first.Abort() })
				}
				require.NoError(t, first.Close())
				require.Error(t, (<-done).err)
				require.NoError(t, second.Drain(t.Context()))
				require.Equal(t, takes, time.Since(began), "the next attempt follows without a wait")
				require.EqualValues(t, 3*(attempts-1), second.runs.Load())
				for _, id := range threeWays {
					history := second.get(id).History
					require.Len(t, history, attempts)
					require.ErrorIs(t, history[0].Err(), durable.ErrInterrupted)
					require.Contains(t, history[0].Error, "shut down")
				}
			})
		}
	}
}

func TestShutdownTimeoutAndGraceBoundTheEndOfRun(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{ShutdownTimeout: 3 * time.Second}, spec{Run: func(_ context.Context, in string) (string, error) {
			d, err := time.ParseDuration(in)
			time.Sleep(d)
			return in, err
		}})
		n.enqueue("3500ms", "1m")
		began := time.Now()
		n.work()()
		require.Equal(t, 4*time.Second, time.Since(began))
		require.Equal(t, durable.Succeeded, n.get("3500ms").State)
		pass(time.Minute)
		require.Equal(t, durable.Waiting, n.get("1m").State)
		require.Equal(t, 1, n.get("1m").Attempt)
	})
}

func TestRunAndTheCloseThatFollowsItShareTheShutdownTimeout(t *testing.T) {
	for between, want := range map[time.Duration]time.Duration{0: 0, time.Minute: 20 * time.Second} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Run: blocking})
			stop, done := startThreeWays(t, n)
			began := time.Now()
			stop()
			require.Equal(t, 20*time.Second, time.Since(began))
			pass(between)
			began = time.Now()
			require.NoError(t, n.Close())
			require.Equal(t, want, time.Since(began))
			require.Error(t, (<-done).err)
		})
	}
}

func TestHandlerCanUseAQueueThatIsClosing(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var n *node
		n = plain(t, store, spec{Run: func(ctx context.Context, in string) (string, error) {
			time.Sleep(time.Second)
			if in != "outer" {
				return in, nil
			}
			if _, err := n.kind.Do(ctx, "inner", "inner"); err != nil {
				return "", err
			}
			return in, n.kind.Enqueue(ctx, "next", "next")
		}})
		n.work()
		n.enqueue("outer")
		pass(0)
		require.NoError(t, n.Close())
		other := plain(t, store, spec{Run: echo})
		require.Equal(t, []string{"inner", "outer"}, other.ids(durable.Filter{State: durable.Succeeded}))
		require.Equal(t, []string{"next"}, other.ids(durable.Filter{State: durable.Waiting}))
	})
}

func TestCloseDoesNotWaitForAJobBetweenItsAttempts(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: failing, Policy: every(time.Second, 5)})
		done := n.start(t.Context(), "a", "x")
		began := time.Now()
		require.NoError(t, n.Close())
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, (<-done).err, durable.ErrClosed)
		require.Empty(t, plain(t, store, spec{Run: echo}).get("a").Owner)
	})
}

func TestShutdownDuringAClaimSpendsNoAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		n.enqueue("a")
		n.link.on("Commit", func(_ context.Context, send func() error) error {
			time.Sleep(100 * time.Millisecond)
			return send()
		})
		n.work()()
		job := n.get("a")
		require.Equal(t, durable.Waiting, job.State)
		require.Zero(t, job.Attempt)
		require.Zero(t, n.runs.Load())
	})
}

// However late the store comes back during Close, an attempt that was made is not given back.
func TestOutcomeThatCloseCannotStoreStillCounts(t *testing.T) {
	for back := time.Duration(0); back < 5*time.Second; back += 50 * time.Millisecond {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			first := plain(t, store, spec{Run: sleeping(time.Second), Policy: every(0, 1)})
			first.enqueue("a")
			first.work()
			first.link.on("Commit", func(context.Context, func() error) error { return errStore })
			pass(4 * time.Second)
			time.AfterFunc(back, first.link.mend)
			_ = first.Close()
			second := plain(t, store, spec{Run: echo, Policy: every(0, 1)})
			require.NoError(t, second.Drain(t.Context()))
			require.Zero(t, second.runs.Load(), back)
			pass(back)
		})
	}
}

func TestAttemptOutlastsTheCallerOfDo(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: sleeping(10 * time.Second), Policy: every(0, 1)})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		left, err := n.kind.Do(ctx, "a", "x")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, durable.Running, left.State)
		require.Equal(t, time.Second, time.Since(began))
		require.NoError(t, n.Close())
		require.Equal(t, 10*time.Second, time.Since(began))
		require.Equal(t, durable.Succeeded, plain(t, store, spec{Run: echo}).get("a").State)
	})
}

func TestHandlerThatIsCutOffCanForbidAnotherAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done()
			return "", retrypolicy.Permanent(fmt.Errorf("it may have been paid: %w", ctx.Err()))
		}})
		done := n.start(t.Context(), "a", "x")
		require.NoError(t, n.Abort())
		require.Equal(t, durable.Failed, (<-done).State)
	})
}
