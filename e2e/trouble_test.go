package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/integration/admin"
)

func TestRowSaysSinceWhenAndWhatCallersNotice(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.drive(app.add(spec{Name: "a.covered", Fallback: fallback.Value[error]("spare")}), errDown)
	app.drive(app.add(spec{Name: "b.down"}), errDown)
	hung := app.add(spec{
		Name: "c.hung", Settings: func(s *config.Settings) { s.Circuit.Enabled = false },
		Run: func(ctx context.Context, _ error) (string, error) { <-ctx.Done(); return "", ctx.Err() },
	})
	app.repeat(func() {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		time.AfterFunc(20*time.Millisecond, cancel)
		_, _ = hung.Execute(ctx, nil)
	})
	p := app.overview()
	p.sees(row("b.down")+".failing", "100% of callers get an error since", "Circuit at ", ": opened after", "ago: connection refused")
	p.sees(row("c.hung")+".failing", "100% of callers give up waiting since")
	p.sees(row("a.covered")+".degraded:last-child", "A fallback or stale entry answers 100% of calls since")
}

func TestOnlyAnErrorOfThisTroubleIsShownAsItsCause(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	call(app.add(spec{Name: "forced"}), 1, errDown)
	app.set("forced", mode, "force_open")
	app.drive(app.add(spec{Name: "wordy"}), errors.New(strings.Repeat("while doing a thing: ", 100)+"no such host"))
	p := app.overview()
	p.do(chromedp.EmulateViewport(360, 800))
	p.sees(row("wordy")+" .error", "while doing", "no such host")
	assert.True(t, evaluate[bool](p, "(e => e.scrollHeight <= e.clientHeight)(document.querySelector('.error'))"), "the end is not hidden")
	p.sees(row("forced"), "forced open")
	p.seesNo(row("forced") + " .error")
	p.click(row("forced") + " a")
	p.sees(".last-error", "not part of this trouble", "ago", "connection refused")
}

func TestOutageStaysAtTheTopOfTheFeedAndTheFeedInSight(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.addMany(60)
	call(app.add(spec{Name: "payments"}), 30, errDown)
	for i := range 1000 {
		for _, kind := range []events.Kind{events.CircuitOpened, events.CircuitClosed} {
			app.reg.Events().Publish(t.Context(), events.Event{Kind: kind, Command: "service0001", Partition: fmt.Sprint("host", i%60), Time: time.Now()})
		}
	}
	p := app.overview()
	p.sees(".feed .lasting li", "Circuit opened", "payments")
	p.sees(".feed", "ended and came back 16 times")
	for _, width := range []int64{360, 1000, 1440} {
		p.do(chromedp.EmulateViewport(width, 800))
		assert.Less(t, evaluate[float64](p, "document.querySelector('.feed li').getBoundingClientRect().bottom"), 800.0, "at %d", width)
	}
}

func TestFiguresDoNotOverlapOnAPhone(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	n := 0
	busy := app.add(spec{Name: "busy", Partition: func(context.Context, error) string { n++; return fmt.Sprint(n % 12) }})
	call(busy, 30000, nil)
	call(busy, 20, errDown)
	p := app.overview()
	p.do(chromedp.EmulateViewport(360, 800))
	const spilling = "[...document.querySelectorAll('td.number, .figure dd')].filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
	p.sees(row("busy"))
	assert.Empty(t, evaluate[[]string](p, spilling))
	p.click("a.name")
	p.sees(".vitals")
	assert.Empty(t, evaluate[[]string](p, spilling))
}
