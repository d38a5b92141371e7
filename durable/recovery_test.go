package durable_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func TestTakeoverFollowsTheLeaseAndKeepsCountAndSchedule(t *testing.T) {
	for _, by := range []string{"Run", "Do"} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			policy := every(time.Minute, 3).RetryOn(errDown)
			first := plain(t, store, spec{Policy: policy, Run: func(ctx context.Context, in string) (string, error) {
				if in == "running" {
					return blocking(ctx, in)
				}
				return "", errDown
			}})
			second := plain(t, store, spec{Run: echo, Policy: policy})
			began := time.Now()
			for _, id := range []string{"running", "waiting"} {
				if first.start(t.Context(), id, id); by == "Do" {
					second.start(t.Context(), id, id)
				}
			}
			if by == "Run" {
				second.work()
			}
			first.crash()
			pass(2 * time.Minute)

			running, waiting := second.get("running").History, second.get("waiting").History
			require.ErrorIs(t, running[0].Err(), durable.ErrInterrupted)
			require.Equal(t, 2, running[1].Number)
			require.WithinRange(t, running[1].Started, began.Add(10*time.Second), began.Add(11*time.Second))
			require.Equal(t, 2, waiting[1].Number)
			require.Equal(t, time.Minute, waiting[1].Started.Sub(began))
			require.Len(t, second.seen(durable.TakenOver), 2)
		})
	}
}

func TestHandlersContextEndsBeforeTheLeaseAndItsLateWriteIsRefused(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		ended := make(chan time.Time, 1)
		first := plain(t, store, spec{Run: func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done()
			if errors.Is(context.Cause(ctx), durable.ErrInterrupted) {
				ended <- time.Now()
			}
			return "first", nil
		}})
		second := plain(t, store, spec{Run: echo})
		first.work()
		first.enqueue("a")
		second.work()
		pass(time.Minute)
		require.Zero(t, second.runs.Load(), "a renewed lease holds")

		cut := time.Now()
		first.link.set(func(ctx context.Context, _ string, _ func() error) error { <-ctx.Done(); return ctx.Err() })
		pass(time.Minute)
		require.Equal(t, 9*time.Second, (<-ended).Sub(cut))
		require.NotEmpty(t, first.seen(durable.LeaseLost))

		first.link.mend()
		pass(time.Minute)
		require.Len(t, first.seen(durable.Fenced), 1)
		require.JSONEq(t, `"a"`, string(first.get("a").Result))
		first.enqueue("b")
		pass(0)
		require.EqualValues(t, 2, first.runs.Load(), "it has opened another lease")
	})
}

func TestShortOutageCostsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: func(_ context.Context, in string) (string, error) {
			time.Sleep(time.Second)
			return in, nil
		}})
		done := n.start(t.Context(), "a", "x")
		n.link.cut()
		pass(6 * time.Second)
		n.link.mend()
		a := <-done
		require.NoError(t, a.err)
		require.Len(t, a.History, 1)
		require.Empty(t, n.seen(durable.LeaseLost))
	})
}

func TestJobThatKeepsCrashingIsSetAsideAlone(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var deadly atomic.Bool
		s := spec{Policy: retrypolicy.New[string]().Forever(), Run: func(ctx context.Context, in string) (string, error) {
			if in == "deadly" {
				deadly.Store(true)
				return blocking(ctx, in)
			}
			select {
			case <-time.After(3 * time.Second):
				return in, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}}
		client := plain(t, store, s)
		client.enqueue(append(numbered("innocent", 5), "deadly")...)
		crashes := 0
		for n := (*node)(nil); len(client.ids(durable.Filter{State: durable.Failed})) == 0 || len(client.ids(durable.Filter{State: durable.Succeeded})) < 5; pass(time.Second) {
			if n == nil {
				n = plain(t, store, s)
				n.work()
			}
			if deadly.Swap(false) {
				n.crash()
				n = nil
				crashes++
			}
			require.Subset(t, []string{"deadly"}, client.ids(durable.Filter{State: durable.Failed}))
		}
		require.Equal(t, 4, crashes)
		require.ErrorIs(t, client.get("deadly").Err(), durable.ErrSetAside)
	})
}

func TestRecoveryOutlastsAFailureOfAnyRequest(t *testing.T) {
	for _, method := range []string{"OpenSession", "Scan", "Sessions", "Get", "Commit"} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			first, second := plain(t, store, spec{Run: blocking}), plain(t, store, spec{Run: echo})
			first.start(t.Context(), "a", "x")
			first.crash()
			second.link.on(method, func(context.Context, func() error) error { return errStore })
			second.work()
			pass(33 * time.Second)
			require.Zero(t, second.runs.Load(), method)
			require.NotEmpty(t, second.seen(durable.StoreFailed), method)
			second.link.mend()
			pass(2 * time.Second)
			require.Equal(t, durable.Succeeded, second.get("a").State, method)
		})
	}
}

func TestEveryWriteMayLoseItsAnswer(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: succeedsAt(2), Policy: every(time.Second, 2)})
		var commits atomic.Int32
		n.link.on("Commit", func(ctx context.Context, send func() error) error {
			if err := send(); commits.Add(1)%2 == 0 {
				return err
			}
			<-ctx.Done()
			return ctx.Err()
		})
		require.NoError(t, (<-n.start(t.Context(), "done", "x")).err)
		n.enqueue("enqueued")
		require.NoError(t, n.Drain(t.Context()))
		require.EqualValues(t, 4, n.runs.Load())
		require.Len(t, n.seen(durable.Enqueued), 2)
		require.Len(t, n.seen(durable.JobSucceeded), 2)
		require.Empty(t, n.seen(durable.Fenced))
	})
}

func TestWriteThatLandsAfterItsCallerLeftStrandsNoJob(t *testing.T) {
	for _, closes := range []bool{false, true} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Run: echo})
			n.link.on("Commit", func(_ context.Context, send func() error) error {
				time.Sleep(300 * time.Millisecond)
				return send()
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			require.ErrorIs(t, (<-n.start(ctx, "a", "x")).err, context.DeadlineExceeded)
			if closes {
				require.NoError(t, n.Close())
			}
			pass(time.Second)
			job := plain(t, store, spec{Run: echo}).get("a")
			require.Equal(t, durable.Waiting, job.State)
			require.Empty(t, job.Owner)
			require.Zero(t, job.Attempt)
		})
	}
}

func TestFailingStoreGivesAPromptError(t *testing.T) {
	full := fmt.Errorf("%w: no space", durable.ErrStoreFull)
	for fault, within := range map[error]time.Duration{errStore: 2 * time.Second, full: 100 * time.Millisecond, context.DeadlineExceeded: 11 * time.Second} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Run: echo})
			n.link.set(func(ctx context.Context, _ string, _ func() error) error {
				if errors.Is(fault, context.DeadlineExceeded) {
					<-ctx.Done()
				}
				return fault
			})
			for name, call := range map[string]func() error{
				"Enqueue": func() error { return n.kind.Enqueue(t.Context(), "a", "x") },
				"Do":      func() error { _, err := n.kind.Do(t.Context(), "a", "x"); return err },
				"Wait":    func() error { _, err := n.Wait(t.Context(), "a"); return err },
				"Get":     func() error { _, err := n.Get(t.Context(), "a"); return err },
			} {
				began := time.Now()
				require.ErrorIs(t, call(), fault, name)
				require.LessOrEqual(t, time.Since(began), within, name)
			}
			require.ErrorIs(t, n.Drain(t.Context()), fault)
		})
	}
}

func TestOutcomeIsKeptThroughAFullDisk(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var n *node
		n = plain(t, store, spec{Run: func(_ context.Context, in string) (string, error) {
			n.link.on("Commit", func(context.Context, func() error) error { return durable.ErrStoreFull })
			return in, nil
		}})
		began := time.Now()
		_, err := n.kind.Do(t.Context(), "a", "x")
		require.ErrorIs(t, err, durable.ErrStoreFull)
		require.Less(t, time.Since(began), 11*time.Second)

		n.link.mend()
		pass(time.Second)
		require.Equal(t, durable.Succeeded, n.get("a").State)
		require.EqualValues(t, 1, n.runs.Load())
	})
}
