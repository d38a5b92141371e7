package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/integration/admin"
)

const nextPage = ".pager button:last-child"

func TestThousandCommandsArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	call(app.addMany(1000)[999], 30, errDown)
	p := app.overview()
	p.sees(firstRow, "service0999")
	p.sees(".pager", "1–50 of 1,000")
	p.click(nextPage)
	p.sees(firstRow, "service0049")

	p.press("/", "SERVICE073")
	p.sees(".pager", "10 commands")
	p.do(chromedp.Reload())
	p.sees(firstRow, "service0730")
	p.fill("#filter", "nothing")
	p.sees(".commands", "No command or group matches “nothing”")
}

func TestKeysTypedAheadActOnTheListTheyAreMeantFor(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.addMany(600)
	p := app.overview()
	p.sees(firstRow, "service0000")
	release := app.delay("/status")
	p.press("/", "0512", kb.ArrowDown, kb.Enter)
	release()
	p.sees("h1#title", "service0512")

	p.press(kb.Escape)
	p.focusIsOn(row("service0512") + " a")
}

func TestPagingShowsEveryCommandOnceWhileRowsMove(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	all := app.addMany(212)
	p := app.overview()
	seen := make(map[string]int)
	for page := range 5 {
		p.sees(".pager", fmt.Sprintf("%d–", page*50+1))
		for _, name := range evaluate[[]string](p, "[...document.querySelectorAll('a.name')].map(a => a.textContent)") {
			seen[name]++
		}
		p.click(nextPage)
		p.focusIsOn(nextPage)
		p.sees(".pager", "as of")
		for _, c := range all[200-page*10:][:10] { // these would jump to the first page
			call(c, 30, errDown)
		}
		p.refreshes()
	}
	assert.Len(t, seen, len(all))
	p.sees(".pager", "201–212 of 212")
	p.sees(row("service0205") + ".failing")
}

func TestLaterPageOfLongNamesLoads(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	for i := range 100 {
		app.add(spec{Name: fmt.Sprintf("%02d%s", i, strings.Repeat("名", 80))})
	}
	app.spoil("/status", refusesLongAddresses)
	p := open(t, app.address()+"#page=1")
	p.sees(".pager", "51–100")
	p.until("document.querySelectorAll('a.name').length === 50")
}

func TestChosenRowKeepsTheFocusWhenItFallsOffThePage(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	all := app.addMany(120)
	p := app.overview()
	p.sees(firstRow)
	p.press("/", kb.ArrowDown)
	for _, c := range all[60:] {
		call(c, 30, errDown)
	}
	p.sees(firstRow, "service0060")
	p.focusIsOn(row("service0000") + " a")
}

func TestBadAddressStillLeadsToTheList(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "users.get"})
	for _, fragment := range []string{
		"filter=" + url.QueryEscape(strings.Repeat("名", 600)), "page=99999999999999999999999", "page=-1&name=%ff%00", "name=users&group=true&filter=%",
	} {
		p := open(t, app.address()+"#"+fragment)
		p.sees("#connection", "Live")
		assert.NotContains(t, evaluate[string](p, "document.body.innerText"), "not allowed")
		p.fill("#filter", "users")
		p.sees(row("users.get"))
		p.seesNo(".missing")
	}
}

func TestUnknownNameSuggestsOneAndAppearsOnceMade(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "users.get"})
	p := app.page("users.got")
	p.sees("main [role=alert]", "no command or group named “users.got”", "Did you mean users.get?")
	p.sees("#connection", "Live")
	app.add(spec{Name: "users.got"})
	p.sees(".vitals")
}
