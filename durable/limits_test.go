package durable_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func TestMarkersOnTheErrorOfATimedOutAttemptCount(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Timeout: time.Second, Policy: every(time.Second, 3), Run: func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done()
			return "", retrypolicy.Permanent(fmt.Errorf("it may have been paid: %w", ctx.Err()))
		}})
		_, err := n.kind.Do(t.Context(), "a", "x")
		require.ErrorIs(t, err, durable.ErrTimedOut)
		require.ErrorIs(t, n.get("a").Err(), durable.ErrTimedOut)
		require.EqualValues(t, 1, n.runs.Load())
	})
}

func TestNilPointerAsALateErrorDoesNotEndTheProcess(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Timeout: time.Second, Run: func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done()
			return "", (*url.Error)(nil)
		}})
		n.enqueue("a")
		require.NoError(t, n.Drain(t.Context()))
		require.ErrorContains(t, n.get("a").Err(), "nil pointer")
	})
}

func TestNoAttemptBeginsOnceThePolicyForbidsIt(t *testing.T) {
	timed := retrypolicy.New[string]().Every(time.Minute).MaxElapsed(time.Hour)
	for name, c := range map[string]struct {
		later  *retrypolicy.Policy[string]
		reason durable.Reason
	}{
		"its time passed in an outage": {timed, durable.OutOfTime},
		"its attempts were lowered":    {every(time.Minute, 2), durable.OutOfAttempts},
		"it has a default":             {timed.Default("default"), ""},
	} {
		for _, resumer := range []string{"Do", "Drain"} {
			t.Run(name+"/"+resumer, func(t *testing.T) {
				bubble(t, func(t *testing.T, store *durable.MemoryStore) {
					first := plain(t, store, spec{Run: failing, Policy: timed})
					first.start(t.Context(), "a", "x")
					pass(90 * time.Second)
					require.NoError(t, first.Close())
					pass(2 * time.Hour)

					told := 0
					n := plain(t, store, spec{Run: echo, Policy: c.later, OnGiveUp: func(context.Context, string, durable.Job) error {
						told++
						return nil
					}})
					if resumer == "Do" {
						<-n.start(t.Context(), "a", "x")
					} else {
						require.NoError(t, n.Drain(t.Context()))
					}
					require.Zero(t, n.runs.Load())
					require.Empty(t, n.seen(durable.AttemptFailed))
					job := n.get("a")
					if c.reason == "" {
						require.JSONEq(t, `"default"`, string(job.Result))
						require.Len(t, n.seen(durable.JobSucceeded), 1)
						return
					}
					require.Equal(t, c.reason, job.Failure.Reason)
					require.Equal(t, 2, job.Failure.Last.Number)
					require.ErrorIs(t, job.Err(), retrypolicy.ErrExhausted)
					require.Equal(t, 1, told)
					require.Len(t, n.seen(durable.JobFailed), 1)
				})
			})
		}
	}
}

func TestDoInsideAHandlerRunsWhenEveryPlaceIsTaken(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var n *node
		n = newNode(t, store, durable.Options{Concurrency: 1}, spec{Policy: every(time.Second, 2), Run: func(ctx context.Context, in string) (string, error) {
			if len(in) == 3 {
				return succeedsAt(2)(ctx, in)
			}
			result, err := n.kind.Do(ctx, in+"+", in+"+")
			return result.Value, err
		}})
		began := time.Now()
		n.enqueue("a", "b")
		require.NoError(t, n.Drain(t.Context()))
		require.JSONEq(t, `"a++"`, string(n.get("a").Result))
		require.Equal(t, 2*time.Second, time.Since(began), "one after the other")
	})
}

func TestDoThatOutlivesItsHandlerKeepsToTheConcurrency(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var n *node
		n = newNode(t, store, durable.Options{Concurrency: 1}, spec{Run: func(ctx context.Context, in string) (string, error) {
			if len(in) == 1 {
				go func() { _, _ = n.kind.Do(context.WithoutCancel(ctx), in+"+", in+"+") }()
				time.Sleep(time.Second)
			} else {
				time.Sleep(time.Minute)
			}
			return in, nil
		}})
		n.enqueue("a", "b")
		n.work()
		pass(30 * time.Second)
		require.EqualValues(t, 2, n.runs.Load())
		pass(2 * time.Minute)
		require.Len(t, n.seen(durable.JobSucceeded), 4)
	})
}

func TestNoTwoStepsShareAnIdempotencyKey(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		keys := map[string]bool{}
		note := func(ctx context.Context, in string) (string, error) {
			info, _ := durable.Current(ctx)
			keys[info.Key] = true
			return in, nil
		}
		n := plain(t, store, spec{Run: note, Then: []durable.Step[string, string]{step("ship", note)}})
		for _, id := range []string{"order", "order/ship", "order%2Fship"} {
			require.NoError(t, (<-n.start(t.Context(), id, "x")).err)
		}
		require.Len(t, keys, 6)
		require.True(t, keys["order"] && keys["order/ship"])
	})
}

func TestHandlerNeverBeginsWithALiveContextPastTheLease(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		n.Subscribe(func(durable.Event) {
			n.link.cut()
			time.Sleep(time.Minute)
		}, durable.AttemptStarted)
		done := n.start(t.Context(), "a", "x")
		pass(2 * time.Minute)
		require.Error(t, (<-done).err)
		require.Zero(t, n.runs.Load())
	})
}

func TestRecordThatDisagreesWithItsIndexKeyIsReported(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		n.enqueue("a")
		records, err := store.Get(t.Context(), []string{"a"})
		require.NoError(t, err)
		keys, err := store.Scan(t.Context(), "", "\xff", 1)
		require.NoError(t, err)
		data := bytes.Replace(records[0].Data, []byte(`"t":9`), []byte(`"t":8`), 1)
		_, err = store.Commit(t.Context(), []durable.Write{{ID: "a", Revision: records[0].Revision, Data: data, OldKey: keys[0], Key: keys[0]}})
		require.NoError(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, n.Drain(ctx))
		require.Len(t, n.seen(durable.Unreadable), 1)
		require.ErrorIs(t, n.seen(durable.Unreadable)[0].Err, durable.ErrUnreadable)
		require.Zero(t, n.runs.Load())
	})
}

func TestABacklogThatIsLeftAloneDoesNotFloodTheLog(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var log bytes.Buffer
		n := newNode(t, store, durable.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))},
			spec{Run: echo, Ready: func(string, string) error { return errDown }})
		for i := range 2000 {
			n.enqueue(fmt.Sprint(i))
		}
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.Unreadable), 2000)
		require.Equal(t, 100, bytes.Count(log.Bytes(), []byte("\n")))
	})
}
