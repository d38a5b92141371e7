package breaker

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

// The plain model is a list of the calls that are out, each marked once an answer
// has come after it.
func TestPulseFollowsThePlainModel(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		type call struct {
			answers uint32
			passed  bool
		}
		var p pulse
		var out []call
		successes := rapid.SampledFrom([]uint32{0, math.MaxUint32 - 20}).Draw(t, "start")
		p.word.Store(uint64(successes) << 32)
		for range 200 {
			step := rapid.IntRange(0, 9).Draw(t, "step")
			switch {
			case step < 5 || len(out) == 0:
				out = append(out, call{answers: p.send(0)})
			case step < 8:
				i := rapid.IntRange(0, len(out)-1).Draw(t, "call")
				p.withdraw(out[i].answers)
				out = append(out[:i], out[i+1:]...)
			default:
				if step == 8 {
					p.succeed()
					successes++
				} else {
					p.answer()
				}
				for i := range out {
					out[i].passed = true
				}
			}
			var unanswered uint32
			for _, c := range out {
				if !c.passed {
					unanswered++
				}
			}
			require.Equal(t, [2]uint32{unanswered, successes}, [2]uint32{p.unanswered(), p.successes()})
		}
	})
}

func TestPulseLosesNothingUnderConcurrentCalls(t *testing.T) {
	var p pulse
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 5000 {
				p.send(0)
				p.succeed()
				p.withdraw(p.send(0))
			}
		})
	}
	callers.Wait()
	assert.Equal(t, [2]uint32{0, 40000}, [2]uint32{p.unanswered(), p.successes()})
}
