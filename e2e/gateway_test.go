package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/integration/admin"
)

// A fault is what a gateway does with a request that it could pass to next.
type fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// spoil puts a gateway before the program, which applies f to the requests whose
// address holds part. The function that it returns takes the gateway away.
func (p *program) spoil(part string, f fault) (mend func()) {
	next := *p.handler.Load()
	p.answerWith(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.RequestURI, part) {
			f(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	return func() { p.answerWith(next.ServeHTTP) }
}

// delay holds such requests until the function that it returns is called.
func (p *program) delay(part string) (release func()) {
	released := make(chan struct{})
	p.spoil(part, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-released:
			next.ServeHTTP(w, r)
		case <-p.t.Context().Done():
		}
	})
	return sync.OnceFunc(func() { close(released) })
}

func answers(status int, body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func drops(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func freezes(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

func refusesLongAddresses(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if len(r.RequestURI) > 8000 {
		http.Error(w, "too long", http.StatusRequestURITooLong)
	} else {
		next.ServeHTTP(w, r)
	}
}

// edits changes each answer on its way.
func edits[T any](change func(*T)) fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var body T
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if json.Unmarshal(answer.Body.Bytes(), &body) == nil {
			change(&body)
		}
		maps.Copy(w.Header(), answer.Header())
		_ = json.NewEncoder(w).Encode(body)
	}
}

// caches repeats the first answer that it passed on.
func caches() fault {
	var once sync.Once
	kept := httptest.NewRecorder()
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		once.Do(func() { next.ServeHTTP(kept, r) })
		answers(kept.Code, kept.Body.String())(w, r, next)
	}
}

func TestLostConnectionShowsAndHeals(t *testing.T) {
	t.Parallel()
	for reason, f := range map[string]fault{
		"cannot be reached":           drops,
		"does not answer":             freezes,
		"with status 502":             answers(http.StatusBadGateway, "Bad Gateway"),
		"“no route”, with status 404": answers(http.StatusNotFound, `{"error": "no route"}`),
		"with status 200":             answers(http.StatusOK, `{"please": "log in"}`),
		"repeats an old answer":       caches(),
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			app := start(t, admin.Options{})
			app.add(spec{Name: "before"})
			p := app.overview()
			p.sees("header", "Live", "Read-only")

			app.spoil("/status", f)
			p.sees("#outage", "Connection lost", reason, "What you see is from")
			p.sees("#connection", "Offline")
			p.sees(".stale " + row("before"))

			app.add(spec{Name: "after"})
			app.restart(admin.Options{Token: token})
			p.sees(row("after"))
			p.sees("header", "Live", "Unlock")
			p.seesNo("#outage p, .stale")
		})
	}
}

func TestGatewaysNotFoundIsNoUnknownName(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "a"})
	p := app.page("a")
	p.sees(".vitals")
	app.spoil("/api/", answers(http.StatusNotFound, `{"error": "no route"}`))
	p.sees("#connection", "Offline")
	p.sees(".stale .vitals")
}

func TestPagingOverAFrozenProgramIsNotLive(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.addMany(120)
	p := app.overview()
	p.sees(".pager", "1–50")
	app.spoil("/api/", freezes)
	// Each press gives up the request before it, so none ever fails.
	p.until("(document.querySelector('.pager button:last-child').click(), document.querySelector('#connection').innerText === 'Offline')")
	p.sees(".pager", "1–50")
}

func TestOldRowsKeepTheirOwnTimeAfterBack(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "a"})
	p := app.overview()
	p.click("a.name")
	p.sees(".vitals")
	left := time.Now()
	p.refreshes()
	p.refreshes()
	app.spoil("/api/", drops)
	p.sees("#outage", "What you see is from")
	detailTime := evaluate[string](p, "document.querySelector('#outage').innerText")

	p.press(kb.Escape)
	p.sees(".stale " + row("a"))
	assert.NotEqual(t, detailTime, evaluate[string](p, "document.querySelector('#outage').innerText"))
	shown, err := time.Parse(time.RFC3339, evaluate[string](p, "document.querySelector('#outage time').dateTime"))
	require.NoError(t, err)
	assert.True(t, shown.Before(left), "%v is not before %v", shown, left)
}

func TestQuickRestartIsToldWithWhatItDropped(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "payments"})
	p := app.overview()
	p.sees(row("payments"))
	require.NoError(t, app.reg.Set("payments", map[string]string{"circuit.mode": "force_open", "timeout.limit": "1s"}))
	p.sees(row("payments"), "forced open")
	p.refreshes()

	app.reg = newRegistry()
	app.add(spec{Name: "payments"})
	app.restart(anybody)
	p.sees("#restart", "restarted at", "may not be a recovery", "payments is no longer forced open", "timeout.limit 1s")
	p.sees(row("payments"), "closed")
	p.click("#restart button")
	p.seesNo("#restart div")
}

func TestSlowSaveShowsAndKeepsWhatIsTypedMeanwhile(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	p.click("#section-timeout")
	release := app.delay("/set?")
	p.fill(control(limit), "1s", kb.Enter)
	p.sees("#notice", "Saving")
	p.sees(setting(limit)+" button[aria-busy=true]", "Saving")
	p.fill(control(limit), "2s")

	release()
	p.sees("#notice", "5s → 1s")
	p.refreshes()
	p.limitIs("2s")
	p.press(kb.Enter)
	p.sees("#notice", "1s → 2s")
	assert.Equal(t, 2*time.Second, c.Settings().Timeout.Limit)
}

func TestChangeWithoutAGoodAnswerSaysItMayBeLost(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{
		"dropped": drops, "a gateway's error": answers(http.StatusGatewayTimeout, `{"error": "upstream timeout"}`), "a login": answers(http.StatusOK, `{}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := start(t, anybody)
			app.add(spec{Name: "a"})
			p := app.page("a")
			mend := app.spoil("/set?", f)
			p.click(control(retry))
			p.sees(setting(retry)+" .problem", "may not have been done")
			p.sees(switched(retry, false))

			mend()
			p.click(control(retry))
			p.sees(switched(retry, true))
			p.seesNo(".setting .problem")
		})
	}
}

func TestChangeWhoseAnswerWasLostIsFoundToHaveBeenMade(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	app.add(spec{Name: "a"})
	p := app.page("a")
	app.spoil("/set?", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		http.Error(w, "Bad Gateway", http.StatusBadGateway)
	})
	p.click(control(retry))
	p.sees("#notice", "made after all")
	p.sees(switched(retry, true))
	p.seesNo(".setting .problem")
}

func TestUndoThatFailsOnTheNetworkKeepsItsButton(t *testing.T) {
	t.Parallel()
	app := start(t, anybody)
	c := app.add(spec{Name: "a"})
	p := app.page("a")
	p.click(control(retry))
	mend := app.spoil("/undo", drops)
	p.click("#undo")
	p.sees("#notice .failed", "may not have been done")
	assert.True(t, c.Settings().Retry.Enabled)
	mend()
	p.click("#undo")
	p.sees("#notice .done", "Undone")
	assert.False(t, c.Settings().Retry.Enabled)
}
