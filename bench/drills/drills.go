package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	fsretry "github.com/failsafe-go/failsafe-go/retrypolicy"

	"github.com/resilient/resilient/config"
)

const ms = time.Millisecond

// roomyLimit is a second of the drills that make 1,000 calls a second, so that it
// refuses none of them.
const roomyLimit = 1000

// A drill is one incident.
type drill struct {
	id, title, about string
	usual, rate      float64       // calls a second outside the incident, if that differs, and in it
	onset, span      time.Duration // the figures count from the onset
	lasts            time.Duration // for which the rate holds, if not to the end
	workers          workers
	target           target
	deaf             bool // the client ignores its context
	contenders       []contender
	columns          []column
}

// workers are further callers from the onset. Each takes its next item when it has
// an answer and has rested.
type workers struct {
	count    int
	items    int // in all; 0 for no end
	rest     time.Duration
	poisoned bool
}

func (d drill) rateAt(t time.Duration) float64 {
	if d.usual > 0 && (t < d.onset || d.lasts > 0 && t >= d.onset+d.lasts) {
		return d.usual
	}
	return d.rate
}

// light reports whether the drill can run beside others without slowing them.
func (d drill) light() bool { return d.rate <= 200 && d.workers.count <= 1 }

func drills() []drill { return append(incidents(), slowTail(5*ms), totalOutage(), randomErrors()) }

func slowTail(usual time.Duration) drill {
	slow := 40 * usual
	return drill{
		id: fmt.Sprintf("tail-%v", usual), title: fmt.Sprintf("Slow tail: 3%% take %v, the rest %v", slow, usual),
		about: "1,000 calls a second, and we run with `hedge.enabled`. hystrix-go cannot hedge.",
		rate:  1000, span: 7 * time.Second, onset: time.Second,
		columns: []column{p99, load},
		target: simulated(func(time.Duration) behaviour {
			if rand.Float64() < 0.03 {
				return behaviour{work: slow}
			}
			return behaviour{work: usual}
		}),
		contenders: []contender{
			ours(func(s *config.Settings) { s.Hedge.Enabled = true }), bare,
			withFailsafe("failsafe-go, delay picked by hand", hedgepolicy.NewWithDelay[none](2*usual)),
			withFailsafe("failsafe-go, 95th percentile", hedgepolicy.NewWithDelayQuantile[none](0.95, 100, 32)),
			withHystrix(roomyLimit, true),
		},
	}
}

func totalOutage() drill {
	return drill{
		id: "retry-storm", title: "Total outage, retry on, circuit off",
		about: "1,000 calls a second fail after 5ms. hystrix-go cannot retry.",
		rate:  1000, span: 10 * time.Second, columns: []column{load},
		target: simulated(func(time.Duration) behaviour { return behaviour{work: 5 * ms, fails: true} }),
		contenders: []contender{
			ours(func(s *config.Settings) { s.Retry.Enabled, s.Circuit.Enabled = true, false }), bare,
			withFailsafe("failsafe-go, default retry", fsretry.NewWithDefaults[none]()),
			withFailsafe("failsafe-go, with its budget", fsretry.NewBuilder[none]().WithBudget(budget.New()).Build()),
			withHystrix(roomyLimit, false),
		},
	}
}

func randomErrors() drill {
	return drill{
		id: "errors", title: "5% random errors, retry on",
		about: "1,000 calls a second. Each contender has its circuit on.",
		rate:  1000, span: 6 * time.Second,
		target: simulated(func(time.Duration) behaviour { return behaviour{work: 5 * ms, fails: rand.Float64() < 0.05} }),
		contenders: []contender{
			ours(func(s *config.Settings) { s.Retry.Enabled = true }), bare,
			withFailsafe("failsafe-go", fsretry.NewWithDefaults[none](), failsafeBreaker()), withHystrix(roomyLimit, true),
		},
		columns: []column{succeeded, p99, load},
	}
}
