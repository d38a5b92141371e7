package e2e

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/internal/clock"
)

// flood starts a call of c every 10 ms, however many are still under way.
func (p *program) flood(c *cmd) {
	var calls sync.WaitGroup
	p.t.Cleanup(calls.Wait)
	p.repeat(func() { calls.Go(func() { _, _ = c.Execute(p.t.Context(), nil) }) })
}

// explains waits for a dated reason in a command's row, and for the same on its page.
func (p *tab) explains(name, title, reason string) {
	p.t.Helper()
	const dated = `new RegExp(%q + ' at \\d\\d:\\d\\d:\\d\\d: .*' + %q).test(document.querySelector(%q)?.innerText)`
	p.until(dated, title, reason, row(name))
	p.fitsAnyWidth()
	p.click(row(name) + " a")
	p.until(dated, title, reason, ".vitals")
	p.fitsAnyWidth()
}

func TestLearnedLimitShowsOnlyOnceItAppliesAndSaysWhy(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	var (
		server sync.Mutex // it serves one request at a time, even if its caller has left
		cost   atomic.Int64
	)
	app.flood(app.add(spec{
		Name: "db", Settings: func(s *config.Settings) { s.Timeout.Limit, s.Circuit.Enabled = 300*time.Millisecond, false },
		Run: func(context.Context, error) (string, error) {
			server.Lock()
			defer server.Unlock()
			return "ok", clock.Sleep(t.Context(), time.Duration(cost.Load()))
		},
	}))
	p := app.overview()
	p.sees(row("db") + ".healthy")
	p.refreshes()
	assert.NotContains(t, p.text(row("db")), "limit")

	cost.Store(int64(30 * time.Millisecond))
	p.sees(row("db")+" .in-flight", "limit")
	p.explains("db", "Limit", "overloaded")
	p.sees(".feed", "Limit lowered")
	p.until("document.querySelector('.heading').innerText.includes('limit lowered') && !document.querySelector('.vitals').innerText.includes('Usual latency')")
}

func TestRacingSaysWhy(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	var runs atomic.Int64
	app.flood(app.add(spec{Name: "search", Hedge: true, Run: func(ctx context.Context, _ error) (string, error) {
		if n := runs.Add(1); n > 150 && n%20 == 0 {
			<-ctx.Done()
		}
		return "ok", ctx.Err()
	}}))
	app.set("search", "hedge.overdue", "all")
	p := app.overview()
	p.sees(row("search"), "raced")
	p.explains("search", "Racing", "")
}

func TestLearnedPaceSaysWhy(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	var lastAccepted atomic.Int64
	app.flood(app.add(spec{
		Name: "llm", Quota: func(context.Context, error) string { return "key" },
		Run: func(context.Context, error) (string, error) {
			if period := time.Now().UnixMilli() / 40; lastAccepted.Swap(period) == period {
				return "", command.Classified(errTooMany, command.Throttled)
			}
			return "ok", nil
		},
	}))
	p := app.overview()
	p.explains("llm", "Learned pace", "throttled")
	p.sees(".vitals", "Runs a second that the slowest quota keeps to")
}

func TestSheddingCircuitSaysWhy(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.drive(app.add(spec{Name: "db"}), errDown, errDown, errDown, errDown, nil)
	app.set("db", mode, "throttle")
	p := app.overview()
	p.sees(row("db"), "shedding", "Shedding: ", "calls have failed")
	p.click(row("db") + " a")
	p.sees(".vitals", "Shedding: ")
	p.fitsAnyWidth()
}
