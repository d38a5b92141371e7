package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// incidents are the drills in which every contender has the same settings throughout.
func incidents() []drill {
	all := []drill{overload(10, 10*ms, 15*time.Second), overload(4, 200*ms, 30*time.Second), partialOutage(), outage(), hang(), busy(), mixShift()}
	for i := range all {
		all[i].contenders = untuned()
	}
	return all
}

var succeeded = column{"Succeeded", func(r *run) string {
	calls := r.since(r.onset)
	return percent(float64(calls.count(func(s sample) bool { return s.ok })) / float64(len(calls)+r.stuck))
}}

func overload(workers int, work, length time.Duration) drill {
	const onset = 5 * time.Second
	capacity, span := float64(workers)/work.Seconds(), onset+length
	return drill{
		id:    fmt.Sprintf("overload-%d-%v", workers, work),
		title: fmt.Sprintf("Overload: %d workers at %v", workers, work),
		about: "Callers go from half of the capacity to three times it. The later p99 leaves out the first third of the overload.",
		usual: capacity / 2, rate: 3 * capacity, onset: onset, span: span,
		behave: func(time.Duration) behaviour { return behaviour{workers: workers, work: work} },
		columns: []column{
			{"Of capacity", func(r *run) string { return percent(r.successes(onset, span).perSecond(length) / capacity) }},
			{"Later p99", func(r *run) string { return millis(r.successes(onset+length/3, span).quantile(0.99)) }},
		},
	}
}

func partialOutage() drill {
	const onset = 10 * time.Second
	return drill{
		id: "partial", title: "60% of calls fail", about: "The failures are random, so sending fewer calls does not help.",
		rate: 200, onset: onset, span: onset + 27*time.Second, columns: []column{succeeded},
		behave: func(t time.Duration) behaviour {
			return behaviour{work: 5 * ms, fails: t >= onset && rand.Float64() < 0.6}
		},
	}
}

func outage() drill {
	const onset, ends = 10 * time.Second, 32500 * ms
	return drill{
		id: "recovery", title: "An outage, then recovery",
		about: "Every request fails for 22.5s. What is lost afterwards depends on where the recovery falls between two probes. " +
			"This length puts it about halfway for the peers.",
		rate: 200, onset: onset, span: ends + 4500*ms,
		behave: func(t time.Duration) behaviour { return behaviour{work: 5 * ms, fails: t >= onset && t < ends} },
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
		about: "It stops answering, and its client never looks at the context. The waiting is that of the callers who were answered at all.",
		rate:  200, onset: onset, span: onset + 20*time.Second, deaf: true,
		behave: func(t time.Duration) behaviour {
			if t >= onset {
				return behaviour{work: time.Hour}
			}
			return behaviour{work: 5 * ms}
		},
		columns: []column{
			{"Never answered", func(r *run) string { return fmt.Sprint(r.stuck) }},
			{"Waiting in all", func(r *run) string {
				var sum time.Duration
				for _, s := range r.since(onset) {
					sum += s.took
				}
				return fmt.Sprintf("%.0f s", sum.Seconds())
			}},
			{"Goroutines held", func(r *run) string { return fmt.Sprint(r.peak) }},
		},
	}
}

func busy() drill {
	return drill{
		id: "busy", title: "A healthy dependency under heavy traffic", about: "It answers any number of calls in 400ms.",
		rate: 2000, span: 8 * time.Second, columns: []column{succeeded},
		behave: func(time.Duration) behaviour { return behaviour{work: 400 * ms} },
	}
}

func mixShift() drill {
	const onset = 10 * time.Second
	return drill{
		id: "mix", title: "A healthy dependency whose mix of calls shifts", about: "Calls take 2ms or 800ms. The slow ones go from 5% to 80%.",
		rate: 200, onset: onset, span: onset + 20*time.Second, columns: []column{succeeded},
		behave: func(t time.Duration) behaviour {
			if draw := rand.Float64(); draw < 0.05 || t >= onset && draw < 0.8 {
				return behaviour{work: 800 * ms}
			}
			return behaviour{work: 2 * ms}
		},
	}
}
