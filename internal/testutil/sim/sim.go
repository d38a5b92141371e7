// Package sim runs real commands against a simulated dependency in virtual time.
// Its tests hold the default settings to what they promise in an incident.
//
// The load is open: calls arrive at random times, whatever became of earlier ones.
// Everything random is drawn from the scenario's seed and the call's number, so
// runs with and without protection meet the same calls.
//
// The tests make millions of calls, so they are left out under the race detector.
package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// Scenario is an incident. Its times count from the onset, so those of the
// healthy time before it are negative.
type Scenario struct {
	Seed           uint64
	Before, Length time.Duration
	// Rate is the calls a second of each process.
	Rate func(t time.Duration) float64
	// Bursts are further calls, by the time at which they all come.
	Bursts map[time.Duration]int
	Server Server

	Processes int           // that share the server; 0 means 1
	JoinEvery time.Duration // process i makes no call before i times this
	Deadline  time.Duration // of each caller's context; 0 means none
	LowShare  float64       // of calls, those of Low priority
	// Stalls are the times at which the callers' machine has no CPU for them, in
	// order. Calls begin, and answers are seen, only at the end of one.
	Stalls []Stall
	// Settings changes the defaults. It may be nil.
	Settings func(*config.Settings)
}

// Stall is a stretch of time.
type Stall struct{ From, Until time.Duration }

// awake returns the first time from t at which the callers can run.
func (s Scenario) awake(t time.Duration) time.Duration {
	i := sort.Search(len(s.Stalls), func(i int) bool { return s.Stalls[i].Until > t })
	if i < len(s.Stalls) && s.Stalls[i].From <= t {
		return s.Stalls[i].Until
	}
	return t
}

// Unprotected returns the scenario with only the time limit, and any retries, left.
func (s Scenario) Unprotected() Scenario {
	others := s.Settings
	s.Settings = func(c *config.Settings) {
		if others != nil {
			others(c)
		}
		c.Circuit.Enabled, c.Bulkhead.Enabled = false, false
	}
	return s
}

// Run plays the scenario in a bubble of its own.
func (s Scenario) Run(t *testing.T) Result {
	r := Result{Calls: s.arrivals()}
	synctest.Test(t, func(t *testing.T) {
		// Seeds differ in where they begin on the wall clock, too.
		time.Sleep(time.Duration(rand.New(rand.NewPCG(s.Seed, 0)).Int64N(int64(time.Hour))))
		onset := time.Now().Add(s.Before)
		server := s.Server.start(onset, s.Length, s.Seed)
		run := func(ctx context.Context, c *Call) (struct{}, error) {
			err := server.serve(ctx, c)
			time.Sleep(s.awake(server.now()) - server.now())
			return struct{}{}, err
		}
		commands := make([]*command.Command[*Call, struct{}], max(s.Processes, 1))
		var mu sync.Mutex
		for i := range commands {
			reg := command.NewRegistry()
			reg.Events().Observe(func(_ context.Context, e events.Event) {
				mu.Lock()
				defer mu.Unlock()
				r.Changes = append(r.Changes, Change{At: time.Since(onset), Process: i, Kind: e.Kind, Reason: e.Reason})
			}, events.CircuitOpened, events.CircuitClosed, events.CircuitHolding, events.LimitLowered, events.LimitLifted)
			commands[i] = command.Must(command.New(reg, command.Spec[*Call, struct{}]{Name: "sim", Run: run, Settings: s.Settings}))
		}
		var callers sync.WaitGroup
		for i := range r.Calls {
			c := &r.Calls[i]
			time.Sleep(s.awake(c.At) - time.Since(onset))
			callers.Go(func() { s.call(t.Context(), commands[c.Process], c) })
		}
		r.Stats = commands[0].Stats()
		callers.Wait()
		server.stop()
		r.Served = server.served()
	})
	return r
}

func (s Scenario) call(ctx context.Context, cmd *command.Command[*Call, struct{}], c *Call) {
	if s.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Deadline)
		defer cancel()
	}
	if c.Low {
		ctx = bulkhead.WithPriority(ctx, bulkhead.Low)
	}
	began := time.Now()
	_, err := cmd.Execute(ctx, c)
	c.Took, c.Succeeded = time.Since(began), err == nil
}

// arrivals draws every call, in the order of their times.
func (s Scenario) arrivals() []Call {
	var calls []Call
	for process := range max(s.Processes, 1) {
		random := rand.New(rand.NewPCG(s.Seed, uint64(process)+1))
		// The rate is read anew at least this often, so that a change shows at once.
		const step = 10 * time.Millisecond
		for t := -s.Before + time.Duration(process)*s.JoinEvery; t < s.Length; {
			gap := random.ExpFloat64() / s.Rate(t)
			if gap >= step.Seconds() {
				t += step
				continue
			}
			t += time.Duration(gap * float64(time.Second))
			calls = append(calls, Call{At: t, Process: process, Low: random.Float64() < s.LowShare})
		}
	}
	for at, n := range s.Bursts {
		calls = append(calls, slices.Repeat([]Call{{At: at}}, n)...)
	}
	slices.SortStableFunc(calls, func(a, b Call) int { return int(a.At - b.At) })
	for i := range calls {
		calls[i].number = uint64(i)
	}
	return calls
}
