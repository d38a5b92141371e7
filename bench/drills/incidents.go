package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// incidents are the drills in which we have our default settings. In the first
// ones a bare client does as well as anybody can, and in the last it does not.
func incidents() []drill {
	return []drill{
		batch(), spike(), poison(), partialOutage(), busy(), mixShift(),
		overload(10, 10*ms, 15*time.Second), overload(4, 200*ms, 30*time.Second), outage(), hang(),
	}
}

func always(b behaviour) target { return simulated(func(time.Duration) behaviour { return b }) }

// smallLimit suits 200 calls a second of a few milliseconds, with room for chance.
const smallLimit = 20

func batch() drill {
	const onset, items = 3 * time.Second, 10000
	return drill{
		id: "batch", title: "A batch",
		about: "200 workers send 10,000 items to a dependency that serves 10 at a time in 10ms, beside 100 other calls a second.",
		rate:  100, onset: onset, span: onset + 14*time.Second, workers: workers{count: 200, items: items},
		target: always(behaviour{workers: 10, work: 10 * ms}), contenders: field(400), // twice the workers
		columns: []column{
			{"Items done", func(r *run) string {
				return percent(float64(r.samples.count(func(s sample) bool { return s.byWorker && s.ok })) / items)
			}},
			{"Other calls that succeed", succeeded.value},
		},
	}
}

func spike() drill {
	const onset = 3 * time.Second
	return drill{
		id: "spike", title: "A spike",
		about: "A dependency that serves 10 at a time in 20ms is at 60% load, and gets twice its capacity for 3s.",
		usual: 300, rate: 1000, onset: onset, lasts: 3 * time.Second, span: onset + 11*time.Second,
		target: always(behaviour{workers: 10, work: 20 * ms}), contenders: field(2000), columns: []column{succeeded, p99},
	}
}

func poison() drill {
	const onset = 3 * time.Second
	return drill{
		id: "poison", title: "A poison message",
		about: "One worker sends a bad message again and again, with a rest of 1ms. The figure is for the other callers, at 20 a second.",
		rate:  20, onset: onset, span: onset + 12*time.Second, workers: workers{count: 1, rest: ms, poisoned: true},
		target: always(behaviour{work: 10 * ms}), contenders: field(smallLimit), columns: []column{succeeded},
	}
}

func partialOutage() drill {
	const onset = 5 * time.Second
	return drill{
		id: "partial", title: "60% of calls fail", about: "They fail at random, at 200 calls a second.",
		rate: 200, onset: onset, span: onset + 25*time.Second, contenders: field(smallLimit), columns: []column{succeeded},
		target: simulated(func(t time.Duration) behaviour {
			return behaviour{work: 5 * ms, fails: t >= onset && rand.Float64() < 0.6}
		}),
	}
}

func busy() drill {
	return drill{
		id: "busy", title: "Heavy traffic", about: "A healthy dependency answers 2,000 calls a second in 400ms.",
		rate: 2000, span: 8 * time.Second, target: always(behaviour{work: 400 * ms}), contenders: field(1600), columns: []column{succeeded},
	}
}

func mixShift() drill {
	const onset = 5 * time.Second
	return drill{
		id: "mix", title: "A mix of calls that shifts", about: "200 calls a second take 2ms or 800ms. The slow ones go from 5% to 80%.",
		rate: 200, onset: onset, span: onset + 20*time.Second, contenders: field(300), columns: []column{succeeded},
		target: simulated(func(t time.Duration) behaviour {
			if draw := rand.Float64(); draw < 0.05 || t >= onset && draw < 0.8 {
				return behaviour{work: 800 * ms}
			}
			return behaviour{work: 2 * ms}
		}),
	}
}

func overload(servers uint, work, length time.Duration) drill {
	const onset = 5 * time.Second
	capacity, span := float64(servers)/work.Seconds(), onset+length
	return drill{
		id:    fmt.Sprintf("overload-%d-%v", servers, work),
		title: fmt.Sprintf("Overload: %d workers at %v", servers, work),
		about: fmt.Sprintf("Callers go from half of the capacity to three times it, for %v. The settled p99 leaves out the first %v.", length, 2*patience),
		usual: capacity / 2, rate: 3 * capacity, onset: onset, span: span,
		target: always(behaviour{workers: int(servers), work: work}), contenders: field(2 * servers),
		columns: []column{
			{"Capacity used", func(r *run) string { return percent(r.successes(onset, span).perSecond(length) / capacity) }},
			p99,
			{"Settled p99", func(r *run) string { return millis(r.successes(onset+2*patience, span).quantile(0.99)) }},
		},
	}
}

func outage() drill {
	const onset, ends = 10 * time.Second, 32500 * ms
	return drill{
		id: "recovery", title: "An outage, then recovery",
		about: "200 calls a second fail for 22.5s, which ends about halfway between two probes of the peers.",
		rate:  200, onset: onset, span: ends + 4500*ms, contenders: field(smallLimit),
		target: simulated(func(t time.Duration) behaviour { return behaviour{work: 5 * ms, fails: t >= onset && t < ends} }),
		columns: []column{
			{"Sent into the outage", func(r *run) string { return fmt.Sprint(r.wasted) }},
			{"Lost after recovery", func(r *run) string { return fmt.Sprint(r.since(ends).count(func(s sample) bool { return !s.ok })) }},
		},
	}
}

func hang() drill {
	const onset = 10 * time.Second
	return drill{
		id: "hang", title: "A dependency that hangs",
		about: "It stops answering 200 calls a second for 20s, and its client never looks at the context.",
		rate:  200, onset: onset, span: onset + 20*time.Second, deaf: true, contenders: field(smallLimit),
		target: simulated(func(t time.Duration) behaviour {
			if t >= onset {
				return behaviour{work: forever}
			}
			return behaviour{work: 5 * ms}
		}),
		columns: []column{
			{"Callers never answered", func(r *run) string { return fmt.Sprint(r.stuck) }},
			{"Goroutines held", func(r *run) string { return fmt.Sprint(r.peak) }},
		},
	}
}
