package e2e

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// clickAround presses the mouse on an element, and releases it there once meanwhile has
// run and the page has got an answer from path. The page draws that at once, if it may.
func (p *tab) clickAround(selector, path string, meanwhile func()) {
	p.t.Helper()
	at := p.aim(selector)
	button := func(kind input.DispatchMouseEventType) {
		p.do(chromedp.MouseEvent(kind, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
	now := evaluate[float64](p, "performance.clearResourceTimings(), performance.now()")
	button("mousePressed")
	meanwhile()
	p.until("performance.getEntriesByType('resource').some(r => r.name.includes(%q) && r.responseEnd > %v && performance.now() > r.responseEnd + 50)", path, now)
	button("mouseReleased")
}

func TestLinkIsNotDrawnWhereALaterAnswerWouldPushItAway(t *testing.T) {
	t.Parallel()
	app := start(t, withJobs(anybody, newQueue(t)))
	p := open(t, app.address()+"#view=jobs")
	p.sees(".kinds")
	release := app.delay("/status")
	p.press(kb.Escape)
	p.sees(".commands", "Loading")
	p.seesNo("#jobs")
	release()
	p.click("#jobs")
	p.sees(".kinds")
}

func TestButtonIsNotDrawnBeforeItCanBePressed(t *testing.T) {
	t.Parallel()
	app := start(t, withJobs(anybody, newQueue(t)))
	app.spoil("/access", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(time.Second) // the jobs would come first
		next.ServeHTTP(w, r)
	})
	p := open(t, app.address()+"#view=jobs")
	p.click(".kinds button")
	p.sees("#confirm", "Pause charge?")
}

func TestPageStaysStillUnderAPressedButton(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "a"})
	b := app.add(spec{Name: "b"})
	p := app.overview()
	p.clickAround(row("b")+" a", "/status", func() { call(b, 30, errDown) }) // which moves its row to the top
	p.sees("h1#title", "b")
}

func TestAnswerToAChangeWaitsForAPressedButton(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	release := app.delay("/set?")
	p.click(control(retry))
	p.sees("#notice", "Saving")
	p.clickAround("#notice [aria-label=Dismiss]", "/changes?id=", release) // the answer widens the notice, and moves this
	p.sees(switched(retry, true))
	assert.Empty(t, p.text("#notice"))
	assert.True(t, c.Settings().Retry.Enabled)
}

func TestRowsKeepTheirPlacesUnderAPointerAtRest(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	mail, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "mail", Run: func(context.Context, string) (string, error) { return "", retrypolicy.Permanent(errDown) },
	})
	require.NoError(t, err)
	p := open(t, start(t, withJobs(anybody, queue)).address()+"#view=jobs")
	at := p.aim(".list tbody a")
	for i := range 3 {
		_, _ = mail.Do(t.Context(), fmt.Sprint("mail-", i), "")
	}
	p.refreshes()
	p.refreshes()
	p.do(chromedp.MouseClickXY(at[0], at[1]))
	p.sees(".job", "order-1")
	p.sees(".list tbody tr", "mail-2")
}

func TestFocusStaysWithItsJobWhenRowsMove(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	p := open(t, start(t, withJobs(anybody, queue)).address()+"#view=jobs&state=waiting")
	p.sees(".list", "order-2")
	p.tabTo(".list tbody a")
	later, err := durable.Register(queue, durable.Spec[string, string]{Kind: "mail", Run: func(context.Context, string) (string, error) { return "", nil }})
	require.NoError(t, err)
	require.NoError(t, later.Enqueue(t.Context(), "mail-1", ""))
	p.sees(".list tbody tr", "mail-1")
	p.press(kb.Enter)
	p.sees(".job", "order-2")
}
