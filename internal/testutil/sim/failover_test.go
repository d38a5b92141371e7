//go:build !race

package sim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/testutil/sim"
)

// drawEndpoints draws up to 8 endpoints in up to 3 ranks. Those of one rank, or a
// single one, are in trouble from the onset for a time. Another rank is healthy.
func drawEndpoints(r *rand.Rand, work, trouble time.Duration) (all []sim.Endpoint, sick int) {
	hangs, whole, sickRank := r.IntN(2) == 0, r.IntN(2) == 0, r.IntN(2)
	for rank := range 2 + r.IntN(2) {
		for i := range 1 + r.IntN(3) {
			server := working(0, work, logNormal(0.3))
			if rank == sickRank && (whole || i == 0) {
				sick++
				server = changed(server, func(req sim.Request, a *sim.Answer) {
					a.Hangs, a.Fails = hangs && req.Now < trouble, req.Now < trouble
				})
			}
			all = append(all, sim.Endpoint{Name: fmt.Sprintf("e%d%d", rank, i), Rank: rank, Server: server})
		}
	}
	return all, sick
}

func TestFailOverWorksAtAnyRate(t *testing.T) {
	for draw := range uint64(20 * *seeds) {
		r := rand.New(rand.NewPCG(*seed, draw))
		rate, work := 0.1*math.Pow(5000, r.Float64()), scale(ms, math.Pow(500, r.Float64()))
		trouble := max(scale(sec, 400/rate), 10*sec)
		endpoints, sick := drawEndpoints(r, work, trouble)
		s := sim.Scenario{Seed: draw, Before: trouble / 4, Length: 2*trouble + 5*sec, Rate: steady(rate), Endpoints: endpoints}
		about := fmt.Sprintf("draw %d: %.1f calls a second of %v, %d of %d endpoints sick", draw, rate, work, sick, len(endpoints))

		reads := s.Run(t).Calls
		assert.Len(t, reads.Successes(), len(reads), about)
		late := reads.Between(s.Length-trouble/4, forever)
		assert.Greater(t, len(late.Where(func(c sim.Call) bool { return c.Endpoint[1] == '0' })), len(late)*9/10, about)

		s.Spec = func(s *sim.Spec) { s.AtMostOnce = true }
		// Those that were sent before anything showed cannot be saved.
		writes := s.Run(t).Calls.Between(trouble/2, trouble)
		assert.LessOrEqual(t, len(writes)-len(writes.Successes()), len(writes)/20, about)
	}
}
