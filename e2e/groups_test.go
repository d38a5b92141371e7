package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fileconfig"
	"github.com/resilient/resilient/integration/admin"
)

// payments makes a group of two, of which charge has a time limit of its own.
func payments(t *testing.T) (app *program, charge, refund *cmd) {
	app = start(t, anybody)
	charge, refund = app.add(spec{Name: "payments.charge", Group: "payments"}), app.add(spec{Name: "payments.refund", Group: "payments"})
	app.set("payments.charge", limit, "300ms")
	return app, charge, refund
}

func (p *program) overrides() []config.Assignment {
	view, err := p.reg.Inspect(config.Scope{Name: "*"})
	require.NoError(p.t, err)
	return view.Overrides
}

func (p *program) watchFile(text string) {
	path := filepath.Join(p.t.TempDir(), "resilient.yaml")
	require.NoError(p.t, os.WriteFile(path, []byte(text), 0o600))
	require.NoError(p.t, fileconfig.Watch(p.t.Context(), p.reg, path))
}

func TestGroupShowsItsOwnValuesAndWhoDiffers(t *testing.T) {
	t.Parallel()
	app, charge, refund := payments(t)
	before := app.overrides()
	limits := func() []time.Duration {
		return []time.Duration{charge.Settings().Timeout.Limit, refund.Settings().Timeout.Limit}
	}
	p := app.page("payments")
	p.sees(".members", "payments.charge timeout.limit 300ms 0 – – differ", "payments.refund 0 – – the group’s")
	p.limitIs("5s")

	p.fill(control(limit), "2s", kb.Enter)
	p.sees("#notice", "5s → 2s", "not for payments.charge (300ms)")
	assert.Equal(t, []time.Duration{300 * time.Millisecond, 2 * time.Second}, limits())
	p.click("#undo")
	p.limitIs("5s")
	assert.Equal(t, before, app.overrides())

	p.click(setting(limit) + " .reach button")
	p.confirm("payments.charge and payments.refund")
	p.seesNo(".reach.differs")
	assert.Equal(t, []time.Duration{5 * time.Second, 5 * time.Second}, limits())
	p.click("#undo")
	p.sees(".reach.differs", "300ms")
	assert.Equal(t, before, app.overrides())
}

func TestGroupWithTheNameOfAMemberHasItsOwnPage(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "db"})
	other := app.add(spec{Name: "db.write", Group: "db"})
	p := app.page("db")
	p.click(".heading .line a")
	p.sees(".heading", "a group of 2 commands")
	p.click(control(retry))
	p.sees("#notice", "group db")
	assert.True(t, other.Settings().Retry.Enabled)
}

func TestSharedKeyNamesWhomItReachesOnAPhone(t *testing.T) {
	t.Parallel()
	app, _, _ := payments(t)
	p := app.page("payments.charge")
	p.do(chromedp.EmulateViewport(360, 800))
	p.sees(setting("bulkhead.enabled")+" .reach", "Also changes payments.refund")
	p.click(control("bulkhead.enabled"))
	p.sees("#notice", "also for payments.refund")
}

func TestUndoLeavesAMemberInItsGroup(t *testing.T) {
	t.Parallel()
	app, _, refund := payments(t)
	app.set("payments", limit, "2s")
	p := app.page("payments.refund")
	p.click("#section-timeout")
	p.fill(control(limit), "9s", kb.Enter)
	p.click("#undo")
	p.sees(setting(limit)+" .origin", "group override")
	app.set("payments", limit, "3s")
	assert.Equal(t, 3*time.Second, refund.Settings().Timeout.Limit)
}

func TestColleaguesChangeIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	app, _, refund := payments(t)
	p := app.page("payments.refund")
	p.click("#section-circuit")
	p.choose(mode, "observe")
	p.sees("#undo")
	release := app.delay("/changes") // or the page would learn of it, and offer no undo
	app.set("payments", mode, "force_open")
	p.click("#undo")
	p.sees("#notice .failed", "nothing was changed", "not in force")
	release()
	p.seesNo("#undo")
	assert.Equal(t, circuit.ForceOpen, refund.Settings().Circuit.Mode)

	p.click("#section-timeout")
	p.fill(control(limit), "9s")
	app.set("payments.refund", limit, "1s")
	p.refreshes()
	p.press(kb.Enter)
	p.sees(setting(limit)+" .problem", "nothing was changed", "is now 1s")
	assert.Equal(t, time.Second, refund.Settings().Timeout.Limit)
	p.refreshes()
	p.press(kb.Enter) // now knowingly
	p.sees("#notice", "1s → 9s")
}

func TestReleaseBringsBackThrottle(t *testing.T) {
	t.Parallel()
	for _, holder := range []string{"payments", "payments.refund", "*"} {
		t.Run(holder, func(t *testing.T) {
			t.Parallel()
			app, charge, _ := payments(t)
			app.set(holder, mode, "throttle")
			p := app.page("payments.charge")
			p.click("#force")
			p.confirm("payments.charge and payments.refund")
			p.sees("#force[aria-busy=false]", "Release circuit")
			p.click("#force")
			p.sees("#notice", "force_open → throttle")
			assert.Equal(t, circuit.Throttle, charge.Settings().Circuit.Mode)
		})
	}
}

func TestRemovingAMembersOverridesNeverLiftsForceOpenSilently(t *testing.T) {
	t.Parallel()
	app, charge, _ := payments(t)
	p := app.page("payments.charge")
	p.click("#force")
	p.confirm()
	p.sees("#force", "Release circuit")
	p.sees("#unset-all", "Remove 1 override")
	p.click("#unset-all")
	p.sees("#notice", "still forced open")
	assert.Equal(t, circuit.ForceOpen, charge.Settings().Circuit.Mode)

	require.NoError(t, app.reg.Unset("payments"))
	app.set("payments.charge", mode, "force_open") // as the tool would
	app.set("payments.charge", limit, "1s")
	p.sees("#unset-all", "Remove 2 overrides")
	p.click("#unset-all")
	p.sees("#confirm", "releases the circuit of payments.charge and payments.refund")
}

func TestStoppingAllRetriesTakesOneStep(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	coded := app.add(spec{Name: "coded", Settings: func(s *config.Settings) { s.Retry.Enabled = true }})
	filed, overridden := app.add(spec{Name: "filed"}), app.add(spec{Name: "overridden"})
	app.watchFile("commands: {filed: {retry.enabled: true}}")
	app.set("overridden", retry, "true")
	retrying := func() []bool {
		return []bool{coded.Settings().Retry.Enabled, filed.Settings().Retry.Enabled, overridden.Settings().Retry.Enabled}
	}
	p := app.page("*")
	for _, button := range []string{"#stop-retries", control(retry)} {
		p.sees(control(retry) + "[aria-checked=mixed]")
		p.sees(setting(retry), "coded (true), filed (true) and overridden (true)")
		p.click(button)
		p.confirm("every command")
		p.sees(switched(retry, false))
		assert.Equal(t, []bool{false, false, false}, retrying())
		p.click("#undo")
		p.sees(control(retry) + "[aria-checked=mixed]")
		assert.Equal(t, []bool{true, true, true}, retrying())
	}
}

func TestEveryWayOfForcingACircuitOpenAsksFirst(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	asks := func() {
		t.Helper()
		p.sees("#confirm", "Force the circuit open?")
		p.click("#confirm .cancel")
		p.seesNo("dialog[open], [aria-busy=true]")
		assert.Equal(t, circuit.Auto, c.Settings().Circuit.Mode)
	}
	p.click("#section-circuit")
	p.choose(mode, "force_open")
	asks()
	p.press(kb.Escape)

	app.watchFile("commands: {a: {circuit.mode: force_open}}")
	p.sees(setting(mode)+" .origin", "file")
	p.click("#force")
	p.sees("#notice", "force_open → auto")
	for _, button := range []string{"#undo", setting(mode) + " .origin button", "#unset-all"} {
		p.click(button)
		asks()
	}
}

func TestValueIsCheckedBeforeTheQuestion(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "a"})
	p := app.page("*")
	p.click("#section-timeout")
	p.fill(control(limit), "soon", kb.Enter)
	p.sees(setting(limit)+" .problem", "soon")
	p.seesNo("dialog[open]")
	p.fill(control(limit), "2000ms", kb.Enter)
	p.sees("#confirm", "will be 2s")
}

func TestSharedLevelsShowAndComeBack(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "a"})
	document, err := fileconfig.Parse("redis", []byte("commands: {a: {timeout.limit: 7s}}"))
	require.NoError(t, err)
	require.NoError(t, app.reg.Apply(config.FromRedis, document))
	p := app.page("a")
	p.click("#section-timeout")
	p.sees(setting(limit)+" .origin", "redis")
	p.fill(control(limit), "1s", kb.Enter)
	p.click("#undo")
	p.sees("#notice", "Undone", "1s → 7s")
	assert.Empty(t, app.overrides())
}

func TestRetryOfWhatRunsAtMostOnceSaysItHasNoEffect(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "a", AtMostOnce: true})
	p := app.page("a")
	p.click(control(retry))
	p.sees("#notice", "has no effect", "AtMostOnce")
	p.sees(".feature[data-key=retry] .tag.warn", "no effect")
}

func TestAuthorizeDecidesForEachUser(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{Authorize: func(r *http.Request) (string, error) {
		if _, err := r.Cookie("on-call"); err != nil {
			return "", errors.New("you are not on call")
		}
		return "somebody", nil
	}})
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	p.sees(".scope", "you are not on call")
	p.sees("#force:disabled")

	evaluate[string](p, "document.cookie = 'on-call=1'")
	p.do(chromedp.Reload())
	p.click(control(retry) + ":enabled")
	p.sees(switched(retry, true))
	evaluate[string](p, "document.cookie = 'on-call=; max-age=0'")
	p.click("#undo")
	p.sees("#notice .failed", "you are not on call")
	assert.True(t, c.Settings().Retry.Enabled)
}

func TestApplyTakesATapOnAPhoneBesideAnyTag(t *testing.T) {
	t.Parallel()
	app, _, refund := payments(t)
	app.set("*", limit, "7s")
	app.set("payments", "retry.max_attempts", "4")
	app.set("payments.refund", "retry.delay", "1s")
	p := app.page("payments.refund")
	p.fill("#filter", ".")
	for _, key := range []string{"retry.delay", "retry.max_attempts", limit} {
		p.fill(control(key), "9s")
	}
	p.fitsAnyWidth()
	p.do(chromedp.EmulateViewport(360, 640))
	p.click(setting(limit) + " button.primary")
	p.sees("#notice", "7s → 9s")
	assert.Equal(t, 9*time.Second, refund.Settings().Timeout.Limit)
}

func TestAllowingRetriesUndoesTheStopBeforeTheListOfChangesHasCome(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	app.set("a", retry, "true")
	app.spoil("limit=20", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/changes") {
			drops(w, r, next)
		}
		next.ServeHTTP(w, r)
	})
	p := app.page("*")
	p.click("#stop-retries")
	p.confirm()
	p.click("#allow-retries")
	p.sees("#notice", "Undone")
	assert.True(t, c.Settings().Retry.Enabled)
}
