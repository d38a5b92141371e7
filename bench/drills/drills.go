package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/failsafe-go/failsafe-go/budget"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	fsretry "github.com/failsafe-go/failsafe-go/retrypolicy"

	"github.com/resilient/resilient/config"
)

const ms = time.Millisecond

// A drill is one incident.
type drill struct {
	id, title, about string
	rate             float64 // calls a second
	span, warmUp     time.Duration
	behave           func(elapsed time.Duration) behaviour
	deaf             bool // the client ignores its context
	apart            bool // too heavy for the contenders to run side by side
	contenders       []contender
	columns          []column
}

type column struct {
	heading string
	value   func(*run) string
}

func drills() []drill {
	return []drill{
		overload(10, 10*ms), overload(100, 10*ms), overload(10, 100*ms), overload(100, 100*ms),
		capacityLoss(), slowTail(5 * ms), slowTail(50 * ms), totalOutage(), randomErrors(), hang(), outageAndRecovery(),
	}
}

func adaptive(workers int) []contender {
	return append(append([]contender{ours(func(s *config.Settings) { s.Bulkhead.Adaptive = true }), unprotected}, failsafeLimiters(workers*3/2)...),
		withHystrix("hystrix-go, limit picked by hand", workers*3/2, false))
}

func overload(workers int, work time.Duration) drill {
	capacity := float64(workers) / work.Seconds()
	d := drill{
		id:    fmt.Sprintf("overload-%d-%v", workers, work),
		title: fmt.Sprintf("Overload: %d workers at %v", workers, work),
		about: "Three times the capacity is offered. We run with `bulkhead.adaptive`. The first quarter of the run is left out of the figures.",
		rate:  3 * capacity, span: max(8*time.Second, 160*work), apart: capacity > 5000,
		behave:     func(time.Duration) behaviour { return behaviour{workers: workers, work: work} },
		contenders: adaptive(workers),
	}
	if d.apart {
		d.span /= 2
	}
	d.warmUp = d.span / 4
	d.columns = []column{{"Of capacity", func(r *run) string {
		return percent(r.successes(d.warmUp, d.span).perSecond(d.span-d.warmUp) / capacity)
	}}}
	return d
}

func capacityLoss() drill {
	const workers, work = 40, 10 * ms
	const falls, returns, span = 4 * time.Second, 12 * time.Second, 20 * time.Second
	settles := func(from, to time.Duration, workers int) func(*run) string {
		return func(r *run) string {
			if d, ok := r.settles(from, to, float64(workers)/work.Seconds(), 5*work); ok {
				return d.String()
			}
			return "never"
		}
	}
	return drill{
		id: "capacity", title: "Capacity falls to a quarter, and returns",
		about: "40 workers at 10ms, of which 30 are gone from second 4 to second 12, under 1.25 times the full capacity. " +
			"A contender has settled at the start of the first second in which every 200ms has 90% of the capacity, counting calls answered within 50ms. " +
			"A limit that never came down has nothing to recover from.",
		rate: 1.25 * workers / work.Seconds(), span: span, contenders: adaptive(workers),
		behave: func(t time.Duration) behaviour {
			if t >= falls && t < returns {
				return behaviour{workers: workers / 4, work: work}
			}
			return behaviour{workers: workers, work: work}
		},
		columns: []column{{"Settled after the fall", settles(falls, returns, workers/4)}, {"After the return", settles(returns, span, workers)}},
	}
}

func slowTail(usual time.Duration) drill {
	slow := min(40*usual, patience*9/10)
	return drill{
		id: fmt.Sprintf("tail-%v", usual), title: fmt.Sprintf("Slow tail: 3%% take %v, the rest %v", slow, usual),
		about: "We run with `hedge.enabled`, which follows the 95th percentile. A hedged call takes at least twice the usual time. hystrix-go cannot hedge.",
		rate:  1000, span: 8 * time.Second, warmUp: time.Second,
		behave: func(time.Duration) behaviour {
			if rand.Float64() < 0.03 {
				return behaviour{work: slow}
			}
			return behaviour{work: usual}
		},
		contenders: []contender{
			ours(func(s *config.Settings) { s.Hedge.Enabled = true }), unprotected,
			withFailsafe("failsafe-go, delay picked by hand", hedgepolicy.NewWithDelay[none](2*usual)),
			withFailsafe("failsafe-go, 95th percentile", hedgepolicy.NewWithDelayQuantile[none](0.95, 100, 32)),
			withHystrix("hystrix-go", 256, true),
		},
	}
}

func totalOutage() drill {
	return drill{
		id: "retry-storm", title: "Total outage, retry on, circuit off",
		about: "Every request fails after 5ms. hystrix-go cannot retry.",
		rate:  1000, span: 10 * time.Second,
		behave: func(time.Duration) behaviour { return behaviour{work: 5 * ms, fails: true} },
		contenders: []contender{
			ours(func(s *config.Settings) { s.Retry.Enabled, s.Circuit.Enabled = true, false }), unprotected,
			withFailsafe("failsafe-go, default retry", fsretry.NewWithDefaults[none]()),
			withFailsafe("failsafe-go, with its budget", fsretry.NewBuilder[none]().WithBudget(budget.New()).Build()),
			withHystrix("hystrix-go", 256, false),
		},
	}
}

func randomErrors() drill {
	return drill{
		id: "errors", title: "5% random errors, retry on",
		about: "Each contender has its circuit on. One that opened would show as successes lost.",
		rate:  1000, span: 10 * time.Second,
		behave: func(time.Duration) behaviour { return behaviour{work: 5 * ms, fails: rand.Float64() < 0.05} },
		contenders: []contender{
			ours(func(s *config.Settings) { s.Retry.Enabled = true }), unprotected,
			withFailsafe("failsafe-go", fsretry.NewWithDefaults[none](), failsafeBreaker()), withHystrix("hystrix-go", 256, true),
		},
		columns: []column{{"Succeeded", func(r *run) string {
			return fmt.Sprintf("%.2f%%", 100*float64(len(r.successes(0, time.Hour)))/float64(r.calls()))
		}}},
	}
}

func hang() drill {
	return drill{
		id: "hang", title: "A dependency that hangs and ignores its context",
		about: "After a second it stops answering, and its client never looks at the context. Each contender has 256 permits and a circuit.",
		rate:  1000, span: 5 * time.Second, deaf: true,
		behave: func(t time.Duration) behaviour {
			if t > time.Second {
				return behaviour{work: time.Hour}
			}
			return behaviour{work: 5 * ms}
		},
		contenders: []contender{
			ours(func(*config.Settings) {}), unprotected,
			withFailsafe("failsafe-go", failsafeBreaker(), fsbulkhead.New[none](256)), withHystrix("hystrix-go", 256, true),
		},
		columns: []column{
			{"Never answered", func(r *run) string { return fmt.Sprint(r.stuck) }},
			{"Slowest answer", func(r *run) string {
				var slowest time.Duration
				for _, s := range r.samples {
					slowest = max(slowest, s.took)
				}
				return millis(slowest)
			}},
			{"Goroutines held", func(r *run) string { return fmt.Sprint(r.peak) }},
		},
	}
}

func outageAndRecovery() drill {
	const begins, ends = 10 * time.Second, 30 * time.Second
	return drill{
		id: "recovery", title: "A 20s outage, then recovery",
		about: "Healthy for 10s, which fills the window; then every request fails for 20s. " +
			"Each circuit opens at 50% of 10s, for 5s. What is lost afterwards depends on where the recovery falls between two probes.",
		rate: 200, span: 37 * time.Second,
		behave: func(t time.Duration) behaviour { return behaviour{work: 5 * ms, fails: t >= begins && t < ends} },
		contenders: []contender{
			ours(func(*config.Settings) {}), unprotected, withFailsafe("failsafe-go", failsafeBreaker()), withHystrix("hystrix-go", 256, true),
		},
		columns: []column{
			{"Wasted before opening", func(r *run) string {
				if r.early == 0 {
					return "never opened"
				}
				return fmt.Sprint(r.early)
			}},
			{"Wasted in all", func(r *run) string { return fmt.Sprint(r.wasted) }},
			{"Lost after recovery", func(r *run) string {
				lost := 0
				for _, s := range r.samples {
					if s.due >= ends && !s.ok {
						lost++
					}
				}
				return fmt.Sprint(lost)
			}},
		},
	}
}
