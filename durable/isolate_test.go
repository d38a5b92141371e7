package durable_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func sleeping(d time.Duration) func(context.Context, string) (string, error) {
	return func(ctx context.Context, in string) (string, error) {
		select {
		case <-time.After(d):
			return in, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// restartUntilFinished starts nodes one after another, and crashes each when
// deadly is set, until no job is unfinished. It returns the number of crashes.
func restartUntilFinished(t *testing.T, client *node, deadly *atomic.Bool, start func() *node) (crashes int) {
	began, n := time.Now(), start()
	for len(client.ids(durable.Filter{State: durable.Waiting}))+len(client.ids(durable.Filter{State: durable.Running})) > 0 {
		require.Less(t, time.Since(began), time.Hour)
		pass(time.Second)
		if deadly.Swap(false) {
			n.crash()
			n = start()
			crashes++
		}
	}
	return crashes
}

func TestJobsBesideADeadlyOneKeepTheirLastAttempt(t *testing.T) {
	for _, how := range []string{"Run", "Run with PolicyFor", "Run with a patient culprit", "Do"} {
		t.Run(how, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *durable.MemoryStore) {
				var deadly atomic.Bool
				s := spec{Policy: every(0, 2), Run: func(ctx context.Context, in string) (string, error) {
					if in != "deadly" {
						return sleeping(3*time.Second)(ctx, in)
					}
					deadly.Store(true)
					return blocking(ctx, in)
				}}
				if strings.HasPrefix(how, "Run with") {
					s.Policy, s.PolicyFor = nil, func(in, _ string) *retrypolicy.Policy[string] {
						if in == "deadly" && strings.HasSuffix(how, "culprit") {
							return nil
						}
						return every(0, 2)
					}
				}
				client, ids := plain(t, store, s), slices.Insert(numbered("innocent", 20), 10, "deadly")
				client.enqueue(ids...)
				restartUntilFinished(t, client, &deadly, func() *node {
					n := plain(t, store, s)
					if how != "Do" {
						n.work()
						return n
					}
					for _, id := range ids {
						n.start(t.Context(), id, id)
					}
					return n
				})
				require.Equal(t, []string{"deadly"}, client.ids(durable.Filter{State: durable.Failed}))
			})
		})
	}
}

func TestAfterOneCrashJobsWithAttemptsToSpareRunSideBySide(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		first, second := plain(t, store, spec{Run: blocking}), plain(t, store, spec{Run: blocking})
		first.enqueue(numbered("", 50)...)
		first.work()
		first.crash()
		second.work()
		pass(12 * time.Second)
		require.EqualValues(t, 50, second.runs.Load())
		require.EqualValues(t, 50, second.Activity()[0].Takeovers)
	})
}

func TestCrashBeforeTheAttemptIsCountedAndSparesTheOthers(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var deadly atomic.Bool
		client := plain(t, store, spec{Run: echo})
		client.enqueue(slices.Insert(numbered("innocent", 5), 2, "deadly")...)
		crashes := restartUntilFinished(t, client, &deadly, func() *node {
			n := plain(t, store, spec{
				Policy: every(0, 2), Run: sleeping(3 * time.Second),
				OnGiveUp: func(context.Context, string, durable.Job) error { return nil },
				Ready: func(in, _ string) error {
					if in == "deadly" {
						deadly.Store(true)
						<-t.Context().Done()
					}
					return nil
				},
			})
			n.work()
			return n
		})
		require.Equal(t, 4, crashes)
		require.Equal(t, []string{"deadly"}, client.ids(durable.Filter{State: durable.Failed}))
		require.ErrorIs(t, client.get("deadly").Err(), durable.ErrSetAside)
		require.ErrorContains(t, client.get("deadly").Err(), "died while decoding")
		require.Zero(t, client.get("deadly").Attempt)
	})
}

func TestDecodingThatHangsOrExitsIsReported(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		plain(t, store, spec{Run: echo}).enqueue("hangs", "exits", "sound")
		n := plain(t, store, spec{Run: echo, Timeout: time.Second, Ready: func(in, _ string) error {
			switch in {
			case "hangs":
				<-t.Context().Done()
			case "exits":
				runtime.Goexit()
			}
			return nil
		}})
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.Unreadable), 2)
		require.Equal(t, []string{"exits", "hangs"}, n.ids(durable.Filter{State: durable.Waiting}))
		require.Empty(t, n.get("hangs").Owner)
	})
}

func TestJobsThatIgnoreTheirContextHoldUpNoOthers(t *testing.T) {
	for _, stuck := range []int{13, 300} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			var log bytes.Buffer
			n := newNode(t, store, durable.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, spec{
				Timeout: time.Second, Policy: every(time.Second, 20),
				Run: func(_ context.Context, in string) (string, error) {
					if in != "sound" {
						<-t.Context().Done()
					}
					return in, nil
				},
			})
			other, err := durable.Register(n.Queue, spec{Kind: "other", Run: echo})
			require.NoError(t, err)
			n.enqueue(numbered("", stuck)...)
			n.work()
			pass(time.Minute)

			require.NoError(t, other.Enqueue(t.Context(), "other", "x"))
			n.enqueue("sound")
			pass(time.Second)
			require.Equal(t, durable.Succeeded, n.get("other").State)
			require.Contains(t, log.String(), "ignores its context")
			require.Equal(t, min(3*stuck, 256), n.Activity()[0].Abandoned)
			require.Len(t, n.seen(durable.Abandoned), min(3*stuck, 256))
			if stuck == 13 {
				require.Equal(t, durable.Succeeded, n.get("sound").State)
				require.ErrorIs(t, n.get("0").Err(), durable.ErrTimedOut)
				require.ErrorContains(t, n.get("0").Err(), "earlier attempts ignored their context")
			}
		})
	}
}
