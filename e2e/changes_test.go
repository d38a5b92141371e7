package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
)

func TestEveryKeyHasAControlAndReadOnlyDisablesIt(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "a"})
	p := app.page("a")
	p.sees(".scope", "read-only")
	p.fill("#filter", ".")
	for _, key := range config.Keys() {
		p.sees(control(key.Name) + ":disabled")
	}
	p.sees("#force:disabled")
	p.sees("#reset:disabled")
}

func TestEachFeatureSwitchesAndUndoes(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	before := c.Settings()
	p := app.page("a")
	for _, feature := range config.Features() {
		key, err := config.LookupKey(feature.Key())
		require.NoError(t, err)
		wasOn := key.Format(&before) == "true"
		p.click(control(key.Name))
		p.sees(switched(key.Name, !wasOn))
		assert.Equal(t, fmt.Sprint(!wasOn), key.Format(new(c.Settings())))
		p.sees(setting(key.Name)+" .origin", "override")

		p.click("#undo")
		p.sees(setting(key.Name)+" .origin", "built-in")
		assert.Equal(t, before, c.Settings())
	}
}

func TestEditorShowsLevelsRefusesInPlaceAndUndoes(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a", Settings: func(s *config.Settings) { s.Timeout.Limit = time.Second }})
	const key = limit
	p := app.page("a")
	holds := func(want time.Duration, level string) {
		t.Helper()
		p.limitIs(want.String())
		p.sees(setting(key)+" .origin", level)
		assert.Equal(t, want, c.Settings().Timeout.Limit)
	}
	p.click("#section-timeout")
	holds(time.Second, "code")

	p.fill(control(key), "250", kb.Enter)
	p.sees(setting(key)+" .problem", "needs a unit")
	p.sees(control(key) + "[aria-invalid=true]")
	p.refreshes() // which must take neither the text nor the focus
	p.press("000us", kb.Enter)
	holds(250*time.Millisecond, "override")
	p.seesNo(".setting .problem")
	p.sees(".feed li", "timeout.limit 1s → 250ms")

	p.fill(control(key), "3000ms")
	p.click(setting(key) + " button.primary")
	holds(3*time.Second, "override")
	p.click("#undo")
	holds(250*time.Millisecond, "override")
	p.click(setting(key) + " .origin button")
	holds(time.Second, "code")

	p.fill(control(key), "9h", kb.Escape)
	holds(time.Second, "code")
	require.NoError(t, app.reg.Set("*", map[string]string{key: "7s"}))
	holds(7*time.Second, "override for *")
}

func TestRemovingAllOverridesCanBeUndone(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	plain := c.Settings()
	require.NoError(t, app.reg.Set("a", map[string]string{"retry.enabled": "on", "bulkhead.limit": "3"}))
	tuned := c.Settings()
	p := app.page("a")
	p.sees("#unset-all", "Remove 2 overrides")
	p.click("#unset-all")
	p.seesNo("#unset-all")
	assert.Equal(t, plain, c.Settings())
	p.click("#undo")
	p.sees("#unset-all")
	assert.Equal(t, tuned, c.Settings())
}

func TestForceOpenAsksFirstAndReleases(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "db.read", Group: "db"})
	p := app.page("db.read")
	p.click("#force")
	p.sees("#confirm", "Every call of db.read")
	p.press(kb.Enter) // the default is to cancel
	p.seesNo("dialog[open]")
	assert.Equal(t, circuit.Auto, c.Settings().Circuit.Mode)

	p.click("#force")
	p.click("#confirm-yes")
	p.sees(".heading", "forced open", "Release circuit")
	_, err := c.Execute(context.Background(), nil)
	require.ErrorIs(t, err, circuit.ErrOpen)

	p.click("#force")
	p.sees(".heading", "circuit closed", "Force open")
	_, err = c.Execute(context.Background(), nil)
	assert.NoError(t, err)
}

// The browser reports a dialog's closing a frame later, when it may be open again.
func TestQuestionAskedAgainAtOnceGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	p.click("#force")
	p.sees("#confirm")
	evaluate[chromedp.Void](p, `new Promise(resolve => {
		document.querySelector('#confirm').addEventListener('close', () => resolve());
		document.querySelector('#confirm .cancel').click();
		document.querySelector('#force').click();
	})`)
	p.click("#confirm-yes")
	p.sees(".heading", "forced open")
	assert.Equal(t, circuit.ForceOpen, c.Settings().Circuit.Mode)
}

func TestResetFromTheGroupsPage(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "db.read", Group: "db"})
	call(c, 30, errDown)
	p := app.overview()
	p.click(".feed li a")
	p.sees(".heading", "db", "a group")
	p.click("#reset")
	p.sees(".feed li", "Circuit closed")
	assert.Equal(t, circuit.Closed, c.Stats().Circuit)
}

func TestChangeToEveryCommandAsksFirst(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	a, b := app.add(spec{Name: "a"}), app.add(spec{Name: "b"})
	p := app.overview()
	p.click("#all")
	p.click(control("cache.enabled"))
	p.sees("#confirm", "every command")
	assert.True(t, a.Settings().Cache.Enabled)
	p.click("#confirm-yes")
	p.sees(".feed li", "and 1 more")
	assert.False(t, a.Settings().Cache.Enabled || b.Settings().Cache.Enabled)
}

func TestFirstChangeAsksForTheToken(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{Token: token})
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	p.click(control("retry.enabled"))
	p.fill("#token", "wröng€", kb.Enter)
	p.sees("#unlock-problem", "the token is wrong")
	assert.False(t, c.Settings().Retry.Enabled)
	p.fill("#token", token, kb.Enter)
	p.sees(switched("retry.enabled", true))

	p.do(chromedp.Reload())
	p.sees("#access", "Lock")
	rotated := start(t, admin.Options{Token: "rotated"}) // which the page first meets when it makes a change
	app.spoil("/set?", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		(*rotated.handler.Load()).ServeHTTP(w, r)
	})
	p.click(control("retry.enabled"))
	p.sees(setting("retry.enabled")+" .problem", "the token is wrong")
	p.sees("#access", "Unlock")
	assert.True(t, c.Settings().Retry.Enabled)
}

func TestKeyboardAloneFindsAndChangesACommand(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "orders.get"})
	other := app.add(spec{Name: "users.put"})
	c := app.add(spec{Name: "users.get"})
	p := app.overview()
	p.sees(firstRow)
	p.press("/", "users")
	p.sees(".pager", "2 commands")
	p.press(kb.ArrowDown)
	p.focusIsOn(row("users.get") + " a")
	call(other, 30, errDown)
	p.sees(firstRow, "users.put")
	p.focusIsOn(row("users.get") + " a") // though its row has moved

	p.press(kb.Enter)
	p.sees(".settings")
	p.tabTo("#section-circuit")
	p.press(kb.Enter)
	p.tabTo(control("circuit.mode"))
	p.press(kb.ArrowDown, kb.ArrowDown) // past force_open
	p.refreshes()
	assert.Equal(t, circuit.Auto, c.Settings().Circuit.Mode)
	p.press(kb.Tab, kb.Enter)
	p.sees("#notice", "circuit.mode auto → observe")
	p.tabTo(control("retry.enabled"))
	p.press(" ")
	p.sees(switched("retry.enabled", true))

	p.press(kb.Escape)
	p.focusIsOn(row("users.get") + " a")
	p.sees(".pager", "2 commands")
}

func TestPageOfAnotherSiteCannotChangeAnything(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><title>other</title>") }))
	t.Cleanup(other.Close)
	send := func(p *tab) {
		evaluate[chromedp.Void](p, fmt.Sprintf(`Promise.allSettled(['no-cors', 'cors'].map(mode => fetch(%q, {
			method: 'POST', mode, headers: {'Content-Type': 'application/json'},
			body: JSON.stringify({name: 'a', values: {'retry.enabled': 'true'}}),
		})))`, app.address()+"api/v1/set"))
	}
	send(open(t, other.URL))
	assert.False(t, c.Settings().Retry.Enabled)
	send(app.overview())
	assert.True(t, c.Settings().Retry.Enabled, "the same request from the dashboard works")
}
