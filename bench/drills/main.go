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
	docs = flag.String("docs", "../docs", "the folder that has drills.md; empty to only print the results")
	only = flag.String("only", "", "run only the drills whose id begins with one of these, such as batch,spike")
	list = flag.Bool("list", false, "list the drills and how long each takes")
)

func main() {
	flag.Parse()
	if *list {
		for _, d := range append(drills(), crowds) {
			fmt.Printf("%-18s %6v  %s\n", d.id, d.span, d.title)
		}
	} else if err := performAll(); err != nil {
		log.Fatal(err)
	}
}

// performAll runs the light drills together, then each of the others alone, and
// publishes them in their order.
func performAll() error {
	chosen := slices.DeleteFunc(drills(), func(d drill) bool { return !d.chosen() })
	if len(chosen) == 0 && !crowds.chosen() {
		return fmt.Errorf("no drill begins with %q: see -list", *only)
	}
	fmt.Print("A peer's limit is chosen to suit each drill's load, and its circuit has hystrix-go's default numbers.\n\n")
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
		err = publish(d, runs[i], overTime(runs[i]))
	}
	if err != nil || !crowds.chosen() {
		return err
	}
	return performStampedes()
}

func (d drill) chosen() bool {
	return slices.ContainsFunc(strings.Split(*only, ","), func(start string) bool { return strings.HasPrefix(d.id, start) })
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
	id: "stampede", span: time.Second, title: "10,000 callers at once",
	about: "They want one cold key, or distinct keys in batches of 100, from a dependency that takes 50ms. Neither peer collapses or batches.",
	columns: []column{
		{"Runs", func(r *run) string { return fmt.Sprint(r.received) }},
		succeeded, p99,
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
	if *docs == "" {
		return nil
	}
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
