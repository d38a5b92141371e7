// Command drills puts a simulated dependency through incidents, under this
// library and its peers, and rewrites the results on the drills page.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/plot"
)

var (
	docs = flag.String("docs", "../docs", "the folder that has drills.md")
	only = flag.String("only", "", "run only the drills whose id has this text")
)

func main() {
	flag.Parse()
	if err := performAll(); err != nil {
		log.Fatal(err)
	}
}

// performAll runs the light drills together, then each of the others alone, and
// publishes them in their order.
func performAll() error {
	chosen := slices.DeleteFunc(drills(), func(d drill) bool { return !strings.Contains(d.id, *only) })
	runs := make([][]*run, len(chosen))
	var together errgroup.Group
	for i, d := range chosen {
		if d.light() {
			together.Go(func() (err error) {
				runs[i], err = perform(d)
				return err
			})
		}
	}
	err := together.Wait()
	for i, d := range chosen {
		if err == nil && !d.light() {
			runs[i], err = perform(d)
		}
		if err != nil {
			return err
		}
		d.about += fmt.Sprintf(" %.0f calls a second for %v.", d.rate, d.span-d.onset)
		err = publish(d, runs[i], overTime(runs[i]))
	}
	if err != nil || !strings.Contains(crowds.id, *only) {
		return err
	}
	return performStampedes()
}

// perform runs the drill's contenders side by side.
func perform(d drill) ([]*run, error) {
	runs := make([]*run, len(d.contenders))
	var all errgroup.Group
	for i, c := range d.contenders {
		all.Go(func() (err error) {
			runs[i], err = offer(d, c)
			return err
		})
	}
	return runs, all.Wait()
}

var crowds = drill{
	id: "stampede", title: "10,000 callers at once",
	about: "They want one cold key, or distinct keys in batches of 100, from a dependency that takes 50ms. Neither peer collapses or batches.",
	columns: []column{
		{"Runs", func(r *run) string { return fmt.Sprint(r.received) }},
		{"Succeeded", func(r *run) string { return fmt.Sprint(len(r.successes(0, time.Hour))) }},
	},
}

func performStampedes() error {
	var runs []*run
	for _, s := range stampedes() {
		r, err := s.release()
		if err != nil {
			return err
		}
		runs = append(runs, r)
	}
	return publish(crowds, runs, nil)
}

// publish prints a drill's section, and puts it on the page in place of the old one.
func publish(d drill, runs []*run, panels []*plot.Plot) error {
	heading, image := "## "+d.title+"\n", "img/drill-"+d.id+".png"
	section := fmt.Sprintf("%s\n%s\n\n%s\n![%s](%s)\n\n", heading, d.about, table(d, runs), d.title, image)
	fmt.Print(section)
	if err := savePlot(filepath.Join(*docs, image), runs, panels); err != nil {
		return err
	}
	path := filepath.Join(*docs, "drills.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, old, _ := strings.Cut(string(page), heading)
	if _, after, ok := strings.Cut(old, "\n## "); ok {
		section += "## " + after
	}
	return os.WriteFile(path, []byte(before+section), 0o644)
}

func table(d drill, runs []*run) string {
	measured := func(r *run) latencies { return r.successes(d.onset, r.span) }
	columns := append([]column{
		{"", func(r *run) string { return r.name }},
		{"Successes/s", func(r *run) string { return fmt.Sprintf("%.0f", measured(r).perSecond(r.span-d.onset)) }},
		{"p50", func(r *run) string { return millis(measured(r).quantile(0.5)) }},
		{"p99", func(r *run) string { return millis(measured(r).quantile(0.99)) }},
		{"Requests a call", func(r *run) string { return fmt.Sprintf("%.3f", float64(r.received)/float64(r.calls())) }},
	}, d.columns...)
	var b strings.Builder
	for _, c := range columns {
		fmt.Fprintf(&b, "| %s ", c.heading)
	}
	b.WriteString("|\n" + strings.Repeat("|---", len(columns)) + "|\n")
	for _, r := range runs {
		for _, c := range columns {
			fmt.Fprintf(&b, "| %s ", c.value(r))
		}
		b.WriteString("|\n")
	}
	return b.String()
}

func millis(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", 1000*d.Seconds())
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
