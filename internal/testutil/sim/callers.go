package sim

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/bulkhead"
)

// Callers are one kind of caller. Those of Rate and Bursts are an open loop: they
// come whatever became of earlier calls. Workers are a closed one.
type Callers struct {
	Kind string
	// Rate is the calls a second of each process, at random times. It may be nil.
	Rate func(t time.Duration) float64
	// Bursts are further calls, by the time at which they all come.
	Bursts map[time.Duration]int

	// Workers begin at From. Each takes the next item when it has an answer and has
	// rested for Rest. They stop after Items in all, or if that is 0, at the
	// scenario's end.
	Workers, Items int
	From, Rest     time.Duration

	Deadline time.Duration // of each caller's context; 0 means none
	Patience time.Duration // after which a caller cancels, with no deadline to show it; 0 means never
	LowShare float64       // of calls, those of Low priority
	// Route, if set, serves these callers in place of the scenario's server.
	Route *Server
}

// leastTurn is the least time that a worker spends on an item. Without it, one
// that is refused at once would stop the virtual clock.
const leastTurn = 10 * time.Microsecond

// arrivals draws every call of the open loops, in the order of their times.
func (p *play) arrivals() []Call {
	var calls []Call
	for kind, k := range p.kinds {
		first := len(calls)
		for process := range max(p.Processes, 1) {
			calls = p.appendRandom(calls, kind, process)
		}
		for _, at := range slices.Sorted(maps.Keys(k.Bursts)) {
			calls = append(calls, slices.Repeat([]Call{{At: at}}, k.Bursts[at])...)
		}
		for i := range calls[first:] {
			c := &calls[first+i]
			c.Kind, c.kind, c.Item = k.Kind, kind, i
		}
	}
	slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.At, b.At) })
	return calls
}

func (p *play) appendRandom(calls []Call, kind, process int) []Call {
	// The rate is read anew at least this often, so that a change shows at once.
	const step = 10 * time.Millisecond
	k := p.kinds[kind]
	random := rand.New(rand.NewPCG(p.Seed, uint64(kind<<16+process+1)))
	for t := -p.Before + time.Duration(process)*p.JoinEvery; k.Rate != nil && t < p.Length; {
		gap := random.ExpFloat64() / k.Rate(t)
		if gap >= step.Seconds() {
			t += step
			continue
		}
		t += time.Duration(gap * float64(time.Second))
		calls = append(calls, Call{At: t, Process: process, Low: random.Float64() < k.LowShare})
	}
	return calls
}

func (p *play) startWorkers(ctx context.Context, kind int, callers *sync.WaitGroup) {
	k := p.kinds[kind]
	var taken atomic.Int64
	for worker := range k.Workers {
		callers.Go(func() {
			time.Sleep(k.From - p.now())
			for k.Items > 0 || p.now() < p.Length {
				item := int(taken.Add(1) - 1)
				if k.Items > 0 && item >= k.Items {
					return
				}
				c := Call{At: p.now(), Kind: k.Kind, kind: kind, Item: item, Process: worker % len(p.commands), Low: float64(worker) < k.LowShare*float64(k.Workers)}
				p.call(ctx, &c)
				p.mu.Lock()
				p.result.Calls = append(p.result.Calls, c)
				p.mu.Unlock()
				time.Sleep(max(k.Rest, leastTurn-c.Took))
			}
		})
	}
}

func (p *play) call(ctx context.Context, c *Call) {
	k := &p.kinds[c.kind]
	if k.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, k.Deadline)
		defer cancel()
	}
	if k.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(k.Patience, cancel).Stop()
	}
	if c.Low {
		ctx = bulkhead.WithPriority(ctx, bulkhead.Low)
	}
	began := time.Now()
	_, c.Err = p.commands[c.Process].Execute(ctx, c)
	c.Took, c.Succeeded = time.Since(began), c.Err == nil
}
