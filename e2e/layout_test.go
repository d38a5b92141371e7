package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// misplaced lists the controls and tags that stick out of their card, or overlap another.
const misplaced = `{
	const all = [...document.querySelectorAll(':is(header, main) :is(button, .button, input, select, .tag)')]
		.filter(e => e.checkVisibility()).map(e => ({e, box: e.getBoundingClientRect(), card: e.closest('.card')}));
	const name = ({e}) => e.innerText || e.id;
	const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
	all.flatMap((a, i) => [
		...a.card && a.box.right > a.card.getBoundingClientRect().right ? [name(a) + ' sticks out'] : [],
		...all.slice(0, i).filter(b => a.card === b.card && a.e.closest('header') === b.e.closest('header') && overlap(a.box, b.box)).map(b => name(a) + ' covers ' + name(b)),
	]);
}`

// fitsAnyWidth checks that the page never scrolls sideways and that nothing is
// misplaced. It leaves the page at the width that it opened with.
func (p *tab) fitsAnyWidth() {
	p.t.Helper()
	for _, width := range []int64{320, 360, 800, 1000, 1300, 1920, 1440} {
		p.do(chromedp.EmulateViewport(width, 900))
		assert.Zero(p.t, evaluate[int](p, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), "overflow at %d", width)
		assert.Empty(p.t, evaluate[[]string](p, misplaced), "at %d", width)
		if *screenshots != "" && (width == 360 || width == 1440) {
			p.photograph(width)
		}
	}
}

func (p *tab) photograph(width int64) {
	p.t.Helper()
	evaluate[chromedp.Void](p, "scrollTo(0, 0)")
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	require.NoError(p.t, err)
	name := fmt.Sprintf("%s-%s-%d.png", strings.ReplaceAll(p.t.Name(), "/", "-"), time.Now().Format("150405.0"), width)
	require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name), picture, 0o600))
}
