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

// A drill is one incident.
type drill struct {
	id, title, about string
	usual, rate      float64       // calls a second before the onset, if that differs, and after
	onset, span      time.Duration // the figures count from the onset
	behave           func(elapsed time.Duration) behaviour
	deaf             bool // the client ignores its context
	contenders       []contender
	columns          []column
}

func (d drill) rateAt(t time.Duration) float64 {
	if t < d.onset && d.usual > 0 {
		return d.usual
	}
	return d.rate
}

// light reports whether the drill can run beside others without slowing them.
func (d drill) light() bool { return d.rate <= 200 }

type column struct {
	heading string
	value   func(*run) string
}

func drills() []drill { return append(incidents(), slowTail(5*ms), totalOutage(), randomErrors()) }

func slowTail(usual time.Duration) drill {
	slow := 40 * usual
	return drill{
		id: fmt.Sprintf("tail-%v", usual), title: fmt.Sprintf("Slow tail: 3%% take %v, the rest %v", slow, usual),
		about: "We run with `hedge.enabled`, which follows the 95th percentile. A hedged call takes at least twice the usual time. hystrix-go cannot hedge.",
		rate:  1000, span: 7 * time.Second, onset: time.Second,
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
			withHystrix(256, true),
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
			withHystrix(256, false),
		},
	}
}

func randomErrors() drill {
	return drill{
		id: "errors", title: "5% random errors, retry on",
		about: "Each contender has its circuit on. One that opened would show as successes lost.",
		rate:  1000, span: 6 * time.Second,
		behave: func(time.Duration) behaviour { return behaviour{work: 5 * ms, fails: rand.Float64() < 0.05} },
		contenders: []contender{
			ours(func(s *config.Settings) { s.Retry.Enabled = true }), unprotected,
			withFailsafe("failsafe-go", fsretry.NewWithDefaults[none](), failsafeBreaker()), withHystrix(256, true),
		},
		columns: []column{{"Succeeded", func(r *run) string {
			return fmt.Sprintf("%.2f%%", 100*float64(len(r.successes(0, time.Hour)))/float64(r.calls()))
		}}},
	}
}
