// Command report reads the output of several runs of "go test -bench" and
// prints each row's medians, and how many times faster we are than each peer.
//
// A benchmark is named Row/contender. Ours are called default and inline.
package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// floors are the ratios that must hold at 1 CPU, by row, our mode and peer.
var floors = map[string]float64{
	"IgnoresContext default failsafe": 2, "IgnoresContext default hystrix": 6,
	"WaitsOnDone default failsafe": 1.7, "WaitsOnDone default hystrix": 4,
	"DerivesContext default failsafe": 1.2,
	"IgnoresContext inline failsafe":  8, "IgnoresContext inline plain": 3,
	"WaitsOnDone inline failsafe": 2.2, "DerivesContext inline failsafe": 1.7,
	"DerivesContext inline limit": 1 / 1.3, "DerivesContext default limit-go": 1 / 1.3,
	"OpenCircuit default plain": 2, "CacheHit default failsafe": 4,
	"RetryFirstTry default backoff": 4, "RetryFirstTry default retry-go": 4,
	"RetryTwoFailures default backoff": 3, "RetryTwoFailures default retry-go": 3,
}

var ours = []string{"default", "inline"}

type row struct {
	name, cpus string
	contenders []*contender
}

type contender struct {
	name    string
	units   []string
	samples map[string][]float64 // by unit
}

func (c *contender) median(unit string) float64 {
	s := slices.Sorted(slices.Values(c.samples[unit]))
	return (s[len(s)/2] + s[(len(s)-1)/2]) / 2
}

var resultLine = regexp.MustCompile(`^Benchmark(\S+?)(?:/([^/\s]+?))?(?:-(\d+))?\s+\d+\s+(\S+ ns/op.*)`)

func main() {
	rows, err := read(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "row\tCPUs\tcontender\tmedians\ttimes faster than")
	for _, r := range rows {
		for _, c := range r.contenders {
			var medians []string
			for _, unit := range c.units {
				medians = append(medians, fmt.Sprintf("%.0f %s", c.median(unit), unit))
			}
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", r.name, r.cpus, c.name, strings.Join(medians, ", "), r.ratios(c))
		}
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}

func read(in io.Reader) (rows []*row, _ error) {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if strings.Contains(lines.Text(), "FAIL") {
			return nil, fmt.Errorf("a benchmark failed: %s", lines.Text())
		}
		m := resultLine.FindStringSubmatch(lines.Text())
		if m == nil {
			continue
		}
		cpus := cmp.Or(m[3], "1")
		r := findOrAdd(&rows, &row{name: m[1], cpus: cpus}, func(r *row) bool { return r.name == m[1] && r.cpus == cpus })
		c := findOrAdd(&r.contenders, &contender{name: m[2], samples: map[string][]float64{}}, func(c *contender) bool { return c.name == m[2] })
		for pair := range slices.Chunk(strings.Fields(m[4]), 2) {
			v, err := strconv.ParseFloat(pair[0], 64)
			if err != nil {
				return nil, err
			}
			unit := pair[len(pair)-1]
			if !slices.Contains(c.units, unit) {
				c.units = append(c.units, unit)
			}
			c.samples[unit] = append(c.samples[unit], v)
		}
	}
	return rows, lines.Err()
}

func findOrAdd[T any](list *[]T, fresh T, match func(T) bool) T {
	if i := slices.IndexFunc(*list, match); i >= 0 {
		return (*list)[i]
	}
	*list = append(*list, fresh)
	return fresh
}

func (r *row) ratios(c *contender) string {
	if !slices.Contains(ours, c.name) {
		return ""
	}
	var all []string
	for _, peer := range r.contenders {
		if slices.Contains(ours, peer.name) {
			continue
		}
		ratio := peer.median("ns/op") / c.median("ns/op")
		text := fmt.Sprintf("%s %.2f", peer.name, ratio)
		if floor, ok := floors[r.name+" "+c.name+" "+peer.name]; ok {
			if r.cpus != "1" {
				floor = min(floor, 1)
			}
			if ratio < floor {
				text += fmt.Sprintf(" (SHORT of %.3g)", floor)
			}
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}
