package command_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// flips are settings and the values that they are flipped between.
var flips = [][]string{
	{"timeout.enabled", "on", "off"}, {"timeout.inline", "on", "off"}, {"timeout.limit", "20ms", "200ms", "auto"},
	{"timeout.total", "0s", "60ms"}, {"timeout.grace", "0s", "10ms"},
	{"circuit.enabled", "on", "off"}, {"circuit.mode", "auto", "auto", "observe", "force_open", "throttle"},
	{"circuit.min_calls", "2", "5"}, {"circuit.open_for", "5ms", "50ms", "auto"}, {"circuit.probes", "1", "2"},
	{"circuit.failure_rate", "0.5", "auto"},
	{"bulkhead.limit", "1", "2", "4", "auto"}, {"bulkhead.queue", "0", "3", "auto"}, {"bulkhead.adaptive", "on", "off"},
	{"collapser.enabled", "on", "off"}, {"collapser.window", "0s", "20ms"},
	{"cache.enabled", "on", "off"}, {"cache.ttl", "5ms", "50ms"}, {"cache.stale_if_error", "0s", "1s"},
	{"retry.enabled", "on", "off"}, {"retry.delay", "0s", "5ms"}, {"fallback.enabled", "on", "off"},
	{"hedge.enabled", "on", "off"}, {"hedge.delay", "2ms", "15ms"}, {"hedge.overdue", "all", "off"},
	{"ratelimit.enabled", "on", "off"}, {"ratelimit.burst", "1", "50"}, {"ratelimit.max_wait", "0s", "20ms"},
	{"chaos.enabled", "on", "off"}, {"chaos.error_rate", "0", "0.3"}, {"partitions.max", "1", "5"},
	{"endpoints.drained", "none", "none", "x", "x,y"},
}

// ledger is what one call left behind.
type ledger struct {
	key, partition string
	do             action
	finals, runs   atomic.Int64
	effects        atomic.Int64 // runs that did not say that they had none
}

type ledgerKey struct{}

// audit watches a command for breaches of the design's invariants.
type audit struct {
	*command.Command[*ledger, int]
	reg  *command.Registry
	load map[string]*gauge // by partition

	unbounded atomic.Bool // bulkhead.limit has been auto

	mu       sync.Mutex
	issued   int
	unclosed map[int]bool // results of calls with no key, until received or discarded
	states   map[string]events.Kind
	breaches []string
}

func (a *audit) breach(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.breaches = append(a.breaches, fmt.Sprintf(format, args...))
}

func (a *audit) close(l *ledger, v int) {
	a.mu.Lock()
	open := a.unclosed[v]
	delete(a.unclosed, v)
	a.mu.Unlock()
	if !open && l.key == "" {
		a.breach("result %d was handed out twice", v)
	}
}

func (a *audit) run(ctx context.Context, l *ledger) (int, error) {
	l.runs.Add(1)
	l.effects.Add(1)
	sign, err := a.load[l.partition].around(l.do)(ctx)
	if errors.Is(err, errNoEffect) {
		l.effects.Add(-1)
	}
	if err != nil {
		return 0, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.issued++
	v := sign * (a.issued + 1)
	if l.key == "" {
		a.unclosed[v] = true
	}
	return v, nil
}

func (a *audit) observe(ctx context.Context, e events.Event) {
	if e.Kind.IsFinal() {
		ctx.Value(ledgerKey{}).(*ledger).finals.Add(1)
	}
	if e.Partition != "" || e.Kind < events.CircuitOpened || e.Kind > events.CircuitClosed {
		return // a named partition may be dropped and begin again
	}
	a.mu.Lock()
	last := a.states[e.Partition]
	a.states[e.Partition] = e.Kind
	a.mu.Unlock()
	if e.Kind == last || e.Kind == events.CircuitHalfOpened && last != events.CircuitOpened {
		a.breach("%v followed %v", e.Kind, last)
	}
}

func newAudit(atMostOnce bool, endpoints ...command.Endpoint[*ledger]) *audit {
	a := &audit{
		reg: command.NewRegistry(command.AllowChaos()), unclosed: map[int]bool{},
		load: map[string]*gauge{"": {}, "a": {}, "b": {}}, states: map[string]events.Kind{"": events.CircuitClosed},
	}
	a.Command = command.Must(command.New(a.reg, command.Spec[*ledger, int]{
		Name: "dep", Run: a.run, AtMostOnce: atMostOnce, Hedge: !atMostOnce,
		Check: refuseNegative, Classify: classify, Discard: a.close, Fallback: fallback.Value[*ledger](1),
		CacheKey:  func(_ context.Context, l *ledger) string { return l.key },
		Endpoints: endpoints, Quota: func(_ context.Context, l *ledger) string { return l.key },
		Partition: func(_ context.Context, l *ledger) string { return l.partition },
		Settings:  func(s *config.Settings) { s.Bulkhead.Limit, s.Circuit.MinCalls, s.Timeout.Limit = 4, 3, 30*ms },
	}))
	a.reg.Events().Observe(a.observe)
	return a
}

// set changes settings, given as keys and values in turn.
func (a *audit) set(name string, settings ...string) error {
	values := pairs(settings...)
	if values["bulkhead.limit"] == "auto" {
		a.unbounded.Store(true)
	}
	return a.reg.Set(name, values)
}

// call makes one call, whose caller leaves after patience unless that is zero.
func (a *audit) call(l *ledger, patience time.Duration, cancels bool) {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), ledgerKey{}, l))
	defer cancel()
	if patience > 0 && cancels {
		defer time.AfterFunc(patience, cancel).Stop()
	} else if patience > 0 {
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	res := <-a.ExecuteAsync(ctx, l)
	if n := l.finals.Load(); n != 1 {
		a.breach("%d final events for %+v", n, res)
	}
	if command.NotRun(res.Err) && l.runs.Load() > 0 {
		a.breach("NotRun after a run: %v", res.Err)
	}
	if res.Source == command.FromRun && res.Value != 0 {
		a.close(l, res.Value)
	}
}

func (a *audit) settled(t require.TestingT, calls int) {
	st := a.Stats()
	a.mu.Lock()
	defer a.mu.Unlock()
	require.Empty(t, a.breaches)
	require.Empty(t, a.unclosed, "results that were neither received nor discarded")
	require.EqualValues(t, calls, st.Calls)
	require.Equal(t, []int{0, 0, 0}, []int{st.InFlight, st.Queued, st.Abandoned})
	if !a.unbounded.Load() {
		require.LessOrEqual(t, a.load[""].highest(), 4*max(len(st.Endpoints), 1))
	}
	for _, e := range st.Endpoints {
		require.Zero(t, e.InFlight)
	}
}

var errNoEffect = errors.New("nothing was done")

var endings = []action{
	returns(1), returns(1), returns(1), returns(1), returns(-1), fails(errDown), fails(errDown), fails(errNotFound),
	fails(command.NotSent(errNoEffect)), fails(command.Refused(errNoEffect)), fails(command.Classified(errNoEffect, command.Denied)),
	throttles(5 * ms), fails(command.Classified(errDown, command.Throttled)), panics, exits,
}

// auditedEndpoints are one that calls probe, and one with a health check that mostly passes.
func auditedEndpoints() []command.Endpoint[*ledger] {
	var checks atomic.Int64
	return []command.Endpoint[*ledger]{{Name: "x"}, {Name: "y", Rank: 1, HealthCheck: func(context.Context) error {
		if checks.Add(1)%3 == 0 {
			return errDown
		}
		return nil
	}}}
}

func TestInvariantsHoldUnderRandomCallsAndChanges(t *testing.T) {
	quiet.Capture(t)
	durations := rapid.SampledFrom([]time.Duration{0, 0, ms, 10 * ms, 20 * ms, 35 * ms, 300 * ms})
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			atMostOnce := rapid.Bool().Draw(t, "at most once")
			a := newAudit(atMostOnce, auditedEndpoints()[:rapid.IntRange(0, 2).Draw(t, "endpoints")]...)
			defer time.Sleep(time.Hour)
			var ledgers []*ledger
			for range rapid.IntRange(20, 150).Draw(t, "steps") {
				switch step := rapid.IntRange(0, 11).Draw(t, "step"); {
				case step < 6:
					wait := []func(time.Duration, action) action{after, within}[step%2]
					l := &ledger{
						key:       rapid.SampledFrom([]string{"", "", "x", "y"}).Draw(t, "key"),
						partition: rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "partition"),
						do:        wait(durations.Draw(t, "run"), endings[rapid.IntRange(0, len(endings)-1).Draw(t, "ending")]),
					}
					ledgers = append(ledgers, l)
					go a.call(l, durations.Draw(t, "patience"), rapid.Bool().Draw(t, "cancels"))
				case step < 9:
					flip := rapid.SampledFrom(flips).Draw(t, "flip")
					value := rapid.SampledFrom(flip[1:]).Draw(t, "value")
					unknown := slices.Index([]string{"x", "x,y"}, value) >= len(a.Stats().Endpoints)
					err := a.set("dep", flip[0], value)
					require.Equal(t, unknown, err != nil, "only an endpoint that is not there is refused: %v", err)
				case step < 11:
					time.Sleep(durations.Draw(t, "pause"))
				default:
					[]func(){a.ResetCircuit, a.InvalidateAll, func() { a.Stats() }}[rapid.IntRange(0, 2).Draw(t, "operation")]()
				}
			}
			time.Sleep(time.Hour)
			synctest.Wait()
			a.settled(t, len(ledgers))
			for _, l := range ledgers {
				require.False(t, atMostOnce && l.effects.Load() > 1)
			}
		})
	})
}

// On the real clock, so that updates and calls truly overlap.
func TestFlippingEverySettingAndSubscribingDuringCalls(t *testing.T) {
	quiet.Capture(t)
	const callers, calls = 4, 1500
	a := newAudit(false)
	command.Must(command.New(a.reg, ranked(spec{Name: "dep", Run: func(context.Context, action) (int, error) { return 0, nil }}, "x y"))) // to be drained
	var working, meddling sync.WaitGroup
	for seed := range uint64(callers) {
		working.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			for range calls {
				ending, began := endings[random.IntN(len(endings)-2)], time.Now()
				a.call(&ledger{key: []string{"", "x"}[random.IntN(2)], do: func(ctx context.Context) (int, error) {
					if deadline, ok := ctx.Deadline(); ok && deadline.Before(began) {
						a.breach("a deadline in the past")
					}
					return ending(ctx)
				}}, 0, false)
			}
		})
	}
	var finished atomic.Bool
	meddling.Go(func() {
		for random := rand.New(rand.NewPCG(7, 7)); !finished.Load(); runtime.Gosched() {
			flip := flips[random.IntN(len(flips))]
			if flip[0] != "retry.delay" && flip[0] != "ratelimit.max_wait" { // these would only make it wait
				assert.NoError(t, a.set([]string{"dep", "*"}[random.IntN(2)], flip[0], flip[1+random.IntN(len(flip)-1)], "retry.delay", "0s"))
			}
		}
	})
	meddling.Go(func() {
		for range 10000 {
			a.reg.Events().Subscribe().Close()
		}
	})
	working.Wait()
	finished.Store(true)
	meddling.Wait()
	goleak.VerifyNone(t)
	a.settled(t, callers*calls)
}
