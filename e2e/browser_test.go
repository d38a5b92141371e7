package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const noBrowser = "no Chromium or Chrome is on PATH"

var (
	patience    = flag.Duration("patience", 30*time.Second, "how long to wait for a condition")
	screenshots = flag.String("screenshots", "", "a `directory` for a picture of each page whose layout is checked")
)

// atExit has what to do after the last test, for the things that tests share.
var atExit struct {
	sync.Mutex
	all []func()
}

func afterAll(fn func()) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.all = append(atExit.all, fn)
}

func TestMain(m *testing.M) {
	// The tests mostly wait for the page's next refresh, so more can run than there are CPUs.
	_ = flag.Set("test.parallel", "6") // the command line is read later, and wins
	m.Run()
	for _, fn := range slices.Backward(atExit.all) {
		fn()
	}
}

// browser starts the one that all tests share.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findBrowser()), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	afterAll(stop)
	ctx, stop := chromedp.NewContext(allocator)
	afterAll(stop)
	return ctx, chromedp.Do(ctx)
})

func findBrowser() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// tab is a page in the browser. An exception or a breach of the page's security
// policy fails its test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, address string) *tab {
	if findBrowser() == "" {
		require.NotEqual(t, "1", os.Getenv("RESILIENT_REQUIRE_BROWSER"), noBrowser+", and RESILIENT_REQUIRE_BROWSER is 1: install one")
		t.Skip(noBrowser)
	}
	shared, err := browser()
	require.NoError(t, err, "the browser did not start")
	ctx, closeTab := chromedp.NewContext(shared)
	var (
		mu     sync.Mutex
		faults []string
	)
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		assert.Empty(t, faults)
	})
	require.NoError(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				faults = append(faults, e.Entry.Text)
			}
		}
	}))
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(address))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, *patience)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](p *tab, expression string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, *patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(p.t, err, expression)
	return value
}

// until waits for a JavaScript condition.
func (p *tab) until(format string, args ...any) {
	p.t.Helper()
	condition := fmt.Sprintf(format, args...)
	const pollForASecond = `(async () => {
		for (let tries = 0; tries < 40; tries++) {
			if (%s) return true;
			await new Promise(resolve => setTimeout(resolve, 25));
		}
		return false;
	})()`
	for end := time.Now().Add(*patience); !evaluate[bool](p, fmt.Sprintf(pollForASecond, condition)); {
		if time.Now().After(end) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", condition, evaluate[string](p, "document.body.innerText"))
		}
	}
}

// sees waits until the first element that matches shows each text.
func (p *tab) sees(selector string, texts ...string) {
	p.t.Helper()
	p.until("document.querySelector(%q)?.checkVisibility()", selector)
	for _, text := range texts {
		p.until("document.querySelector(%q)?.innerText.replace(/\\s+/g, ' ').includes(%q)", selector, text)
	}
}

func (p *tab) seesNo(selector string) {
	p.t.Helper()
	p.until("!document.querySelector(%q)", selector)
}

func (p *tab) focusIsOn(selector string) {
	p.t.Helper()
	p.until("document.activeElement.matches(%q)", selector)
}

// click uses the mouse, so it misses what is covered.
func (p *tab) click(selector string) {
	p.t.Helper()
	at := p.aim(selector)
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

// aim scrolls to an element and, as a hand would, moves the mouse until it is over it.
func (p *tab) aim(selector string) [2]float64 {
	p.t.Helper()
	for at := p.middle(selector); ; {
		p.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
		was := at
		if at = p.middle(selector); at == was {
			return at
		}
	}
}

func (p *tab) middle(selector string) [2]float64 {
	p.t.Helper()
	p.sees(selector)
	return evaluate[[2]float64](p, fmt.Sprintf(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: 'center'});
		const box = element.getClientRects()[0];
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, selector))
}

// press sends a key's text with its going down, as a keyboard does. With
// chromedp.KeyEvent the text would be typed even if the page prevented it.
func (p *tab) press(keys ...string) {
	p.t.Helper()
	for _, key := range strings.Join(keys, "") {
		strokes := kb.Encode(key) // down, the text if any, up
		strokes[0].Text = strokes[len(strokes)-2].Text
		for _, stroke := range []*input.DispatchKeyEventParams{strokes[0], strokes[len(strokes)-1]} {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *stroke)
			require.NoError(p.t, err)
		}
	}
}

// fill types over what a field holds.
func (p *tab) fill(selector string, keys ...string) {
	p.t.Helper()
	p.click(selector)
	evaluate[chromedp.Void](p, "document.activeElement.select()")
	p.press(keys...)
}

func (p *tab) tabTo(selector string) {
	p.t.Helper()
	for range 100 {
		if p.press(kb.Tab); evaluate[bool](p, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
	}
	p.t.Fatalf("the Tab key never reaches %s", selector)
}

// refreshes waits until the page has drawn an answer that it asked for after now.
func (p *tab) refreshes() {
	p.t.Helper()
	now := evaluate[float64](p, "performance.clearResourceTimings(), performance.now()")
	p.until("performance.getEntriesByType('resource').filter(r => r.name.includes('/status') && r.startTime > %v).length >= 2", now)
}

func (p *tab) prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(p.t, err)
}

// text returns what the first element that matches shows.
func (p *tab) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}
