//go:build !race

package sim_test

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/sim"
)

var draws = flag.Uint64("draws", 4, "how many scenarios of each kind the sweep draws")

// A score is a figure of a draw, and its floor. A higher figure is better.
type score struct {
	name          string
	figure, floor float64
}

// harm compares each kind of caller with a bare one.
func harm(t *testing.T, d *draw) ([]score, sim.Result) {
	share, r := kept(t, d.Scenario)
	floor := 0.99
	if share < floor && d.Unprotected().Run(t).Calls.Between(0, forever).Successes().P99() > d.budget()*3/4 {
		floor = 0.9
	}
	return []score{{"successes", share, floor}}, r
}

// protection scores the use of the capacity, and the settled p99 as a share of which
// the p99 with no queue is. A server that sheds load keeps its callers in time by
// itself, so there is only harm to look for.
func protection(t *testing.T, d *draw) ([]score, sim.Result) {
	if d.Server.Sheds > 0 {
		return harm(t, d)
	}
	r := d.Run(t)
	p99 := p99From(r, max(2*d.budget(), d.Length/3))
	return []score{{"capacity", r.Served, 0.95}, {"quickness", d.tail * d.work.Seconds() / p99.Seconds(), 1 / 2.5}}, r
}

// knownShort reads the scores that are known to fall short, with their own floors.
func knownShort(t *testing.T) map[string]float64 {
	text, err := os.ReadFile("testdata/short.txt")
	require.NoError(t, err)
	floors := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			floors[strings.Join(fields[:3], " ")], err = strconv.ParseFloat(fields[3], 64)
			require.NoError(t, err)
		}
	}
	return floors
}

func TestSweep(t *testing.T) {
	known := knownShort(t)
	for _, kind := range []struct {
		name  string
		draw  func(seed uint64) *draw
		judge func(*testing.T, *draw) ([]score, sim.Result)
	}{
		{"harmless", harmless, harm}, {"uneven", uneven, harm}, {"mixed", mixed, harm}, {"endpoints", several, harm},
		{"overload", overloading, protection},
	} {
		for n := *seed; n < *seed+*draws; n++ {
			t.Run(fmt.Sprint(kind.name, "/", n), func(t *testing.T) {
				d := kind.draw(n)
				scores, r := kind.judge(t, d)
				for _, s := range scores {
					key := fmt.Sprint(kind.name, " ", n, " ", s.name)
					t.Logf("%s %.4f of %.2f: %v", key, s.figure, s.floor, d)
					if floor, ok := known[key]; ok {
						s.floor = floor
					}
					assert.GreaterOrEqual(t, s.figure, s.floor, "%s\n%s", key, r.Story())
				}
			})
		}
	}
}
