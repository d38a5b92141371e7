package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
)

const firstRow = ".commands tbody tr"

func TestFailingCommandRisesToTheTop(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	p := app.overview()
	p.sees(".commands", "no commands yet")

	app.drive(app.add(spec{Name: "accounts", CacheKey: func(context.Context, error) string { return "k" }}), nil)
	payments := app.add(spec{Name: "payments"})
	p.sees(firstRow, "accounts", "closed")
	p.seesNo(".commands .limit")
	p.until(`/9\d%%|100%%/.test(document.querySelector('[data-label^=Cache]').innerText)`)

	app.drive(payments, errDown)
	p.sees(firstRow, "payments", "open", "100%", "connection refused")
	p.sees(".feed li", "Circuit opened", "payments")
	p.until("document.title.startsWith('1 failing')")
	assert.Empty(t, evaluate[[]string](p, "performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(location.origin + location.pathname))"))
}

func TestPageOpenedLateShowsWhatHappenedBefore(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	call(app.add(spec{Name: "payments"}), 30, errDown)
	require.Eventually(t, func() bool {
		response, err := http.Get(app.address() + "api/v1/status?history=true")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), `"failed":[30`)
	}, *patience, 100*time.Millisecond)

	p := app.overview()
	p.sees(row("payments") + " .spark[aria-label$='30 failed, 0 fell back, 0 succeeded'] path.failed")
	p.sees(".feed li", "Circuit opened")
	p.click(row("payments") + " .traffic")
	p.sees(".chart path.tripped")
	p.tabTo(".chart svg")
	p.press(strings.Repeat(kb.ArrowLeft, 12))
	p.sees(".legend", "6.0 failed", "circuit open")
}

type brokenStore struct{}

func (brokenStore) Get(context.Context, string) (cache.Entry[string], bool, error) {
	return cache.Entry[string]{}, false, errDown
}

func (brokenStore) Set(context.Context, string, cache.Entry[string], time.Duration) error {
	return errDown
}

func (brokenStore) Delete(context.Context, string) error { return errDown }

func TestEachLayerShowsWhatItIsDoing(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{}, command.AllowChaos())
	text := func(_ context.Context, err error) string { return fmt.Sprint(err) }
	app.add(spec{Name: "bounded", Settings: func(s *config.Settings) { s.Bulkhead.Limit = 7 }})
	app.drive(app.add(spec{Name: "throttled", Settings: func(s *config.Settings) { s.Circuit.Mode = circuit.Throttle }}), errDown)
	app.drive(app.add(spec{Name: "limited", Settings: func(s *config.Settings) { s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst = true, 1, 1 }}), nil, nil)
	app.drive(app.add(spec{Name: "chaotic", Settings: func(s *config.Settings) { s.Chaos.Enabled, s.Chaos.ErrorRate = true, 0.2 }}), nil)
	app.drive(app.add(spec{Name: "stored", CacheKey: text, CacheStore: brokenStore{}}), nil)
	app.drive(app.add(spec{Name: "hosts", Partition: text}), nil, errDown)
	app.drive(app.add(spec{
		Name: "hedged", Hedge: true, Settings: func(s *config.Settings) { s.Hedge.Enabled, s.Hedge.Delay = true, 5*time.Millisecond },
		Run: func(context.Context, error) (string, error) { time.Sleep(30 * time.Millisecond); return "ok", nil },
	}), nil)
	type results = map[int]collapser.Result[int]
	batch := command.Must(command.NewBatch(app.reg, command.Spec[[]int, results]{
		Name: "batched", Run: func(context.Context, []int) (results, error) { return results{1: {}}, nil },
	}))
	app.repeat(func() { _, _ = batch.Get(context.Background(), 1) })

	p := app.overview()
	for name, shows := range map[string]string{
		"bounded": "0 limit 7", "throttled": "shedding", "limited": "rate-limited", "chaotic": "chaos",
		"stored": "cache store failing", "hosts": "1 of 2 partitions unhealthy", "hedged": "hedging after 5.0 ms", "batched": "batching keys",
	} {
		p.sees(row(name), shows)
	}
	p.sees(row("stored") + ".degraded")
	p = app.page("hosts")
	p.sees(".partitions tbody tr", "connection refused", "open")
	p.sees(".feature[data-key=chaos] .tag.chaos", "allowed by this program")
}

func TestFeatureThatCannotActSaysSo(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "a", Settings: func(s *config.Settings) { s.Chaos.Enabled = true }})
	p := app.page("a")
	p.sees(".heading", "chaos on, but not allowed")
	p.sees(".feature[data-key=chaos]", "it does nothing")
	p.sees(".feature[data-key=cache]", "no effect", "Spec.CacheKey")
}

func TestNamesAndErrorsStayText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='ran'"><b>`
	name := markup + "a/../b #&%+.名"
	app := start(t, anybody)
	c := app.add(spec{Name: name, Group: markup, Partition: func(context.Context, error) string { return markup }})
	call(c, 30, errors.New(markup))

	p := app.overview()
	p.sees("a.name", name)
	p.sees(".trouble .error", markup)
	p.sees(".feed li", markup)
	p.seesNo("main img, main b")
	p.click("a.name")
	p.sees("h1", name)
	p.sees(".partitions", markup)
	p.click(control("retry.enabled"))
	p.sees("#notice", name)
	assert.True(t, c.Settings().Retry.Enabled)
	p.click("#force")
	p.sees("#confirm", markup)
	p.seesNo("main img, main b, dialog img, #notice img")
}

func TestFitsAnyWidthWithLongNames(t *testing.T) {
	t.Parallel()
	app, long := start(t, anybody), strings.Repeat("W", 250)
	call(app.add(spec{Name: long, Group: "g" + long, Partition: func(context.Context, error) string { return long }}), 30, errors.New(long))
	p := app.overview()
	p.sees(".feed li")
	p.fitsAnyWidth()
	p.click("a.name")
	p.click("#section-circuit")
	p.fill(control("circuit.window"), "soon", kb.Enter)
	p.sees(".setting .problem")
	p.fitsAnyWidth()
}

func TestThemeFollowsTheSystemUntilSwitched(t *testing.T) {
	t.Parallel()
	p := start(t, admin.Options{}).overview()
	const isDark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 50"
	p.prefer("dark")
	p.until(isDark)
	p.prefer("light")
	p.until("!(%s)", isDark)
	p.click("#theme")
	p.do(chromedp.Reload())
	p.until(isDark)
	p.click("#theme")
	p.until("!(%s)", isDark)
}
