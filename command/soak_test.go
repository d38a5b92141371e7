package command_test

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
)

var soakFor = flag.Duration("soak", 2*time.Second, "how long TestSoak makes calls")

// footprint is what the process holds.
type footprint struct{ heap, goroutines int }

func measureFootprint() footprint {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return footprint{int(m.HeapAlloc), runtime.NumGoroutine()}
}

// readSome ranges over a call's items, and stops after n of them.
func readSome(s *command.Stream[*ledger, int], l *ledger, n int) {
	for range s.Execute(context.WithValue(context.Background(), ledgerKey{}, l), l) { //nolint:errcheck // any ending will do
		n--
		if n < 0 {
			return
		}
	}
}

// TestSoak mixes hangs, panics, cancellations, streams, quotas, endpoints, a slow
// subscriber and a hundred changes of settings a second, on the real clock. "make soak" runs it for long.
func TestSoak(t *testing.T) {
	old := slog.Default()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	defer slog.SetDefault(old)

	a := newAudit(false, auditedEndpoints()...)
	// The streams are in the audited command's group, so they share its changing settings.
	streams := command.Must(command.NewStream(a.reg, command.Spec[*ledger, items]{
		Name: "streams", Group: "dep", Classify: classify,
		Run: func(ctx context.Context, l *ledger) (items, error) {
			return play(ctx, script{returns(1), l.do, l.do}), nil
		},
		Settings: func(s *config.Settings) { s.Timeout.Idle = 30 * ms },
	}))
	ctx, stop := context.WithTimeout(t.Context(), *soakFor)
	defer stop()
	var calls, streamed, finals atomic.Int64
	a.reg.Events().Observe(func(context.Context, events.Event) { finals.Add(1) },
		events.CallSucceeded, events.CallDegraded, events.CallFailed, events.CallCanceled)
	slow := a.reg.Events().Subscribe()
	context.AfterFunc(ctx, slow.Close)

	var all sync.WaitGroup
	all.Go(func() {
		for range slow.C {
			_ = clock.Sleep(ctx, 10*ms)
		}
	})
	all.Go(func() {
		random, tick := rand.New(rand.NewPCG(1, 0)), time.Tick(10*ms)
		for ; ctx.Err() == nil; <-tick {
			flip := flips[random.IntN(len(flips))]
			assert.NoError(t, a.set("dep", flip[0], flip[1+random.IntN(len(flip)-1)]))
		}
	})
	spans := []time.Duration{0, 0, 0, 0, 0, 0, ms, ms, 10 * ms, 250 * ms}
	for seed := range uint64(32) {
		all.Go(func() {
			for random := rand.New(rand.NewPCG(2, seed)); ctx.Err() == nil; time.Sleep(ms) {
				wait := []func(time.Duration, action) action{after, within}[random.IntN(2)]
				l := &ledger{do: wait(spans[random.IntN(len(spans))], endings[random.IntN(len(endings))])}
				if random.IntN(2) == 0 {
					l.key = strconv.Itoa(random.IntN(500))
				}
				l.partition = []string{"", "a", "b"}[random.IntN(3)]
				if random.IntN(4) == 0 {
					streamed.Add(1)
					readSome(streams, l, random.IntN(4))
					continue
				}
				calls.Add(1)
				a.call(l, spans[random.IntN(len(spans))], random.IntN(2) == 0)
			}
		})
	}

	var prints []footprint
	for clock.Sleep(ctx, *soakFor/10) == nil {
		prints = append(prints, measureFootprint())
	}
	all.Wait()
	require.Eventually(t, func() bool { return a.Stats().InFlight == 0 && streams.Stats().Streams == 0 }, time.Minute, 10*ms)
	time.Sleep(slices.Max(spans)) // for a sequence that ignores its context
	goleak.VerifyNone(t)
	t.Logf("%d calls, %d events dropped; heap and goroutines: %v", calls.Load()+streamed.Load(), slow.Dropped(), prints)

	a.settled(t, int(calls.Load()))
	assert.EqualValues(t, streamed.Load(), streams.Stats().Calls)
	assert.Equal(t, calls.Load()+streamed.Load(), finals.Load())
	for _, p := range prints {
		assert.Less(t, p.heap, prints[0].heap+4<<20)
		assert.Less(t, p.goroutines, 300)
	}
}
