package admin

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
)

func TestPauseOfTheProcessLeavesAGapAndNoOldSteps(t *testing.T) {
	for _, pause := range []int64{3, steps - 1, steps, 1_000_000_000} {
		var tr track
		for n := range int64(200) {
			tr.record(n+1, point{succeeded: 1}, circuit.Open)
		}
		tr.record(200+pause, point{succeeded: 9}, circuit.Closed)
		want := make([]uint32, steps)
		for i := range steps - pause {
			want[i] = 1
		}
		want[steps-1] = 9
		assert.Equal(t, want, new(history).series(&tr, time.Time{}, false).Succeeded, pause)
	}
}

func TestCountsAreRightAcrossAnOverflow(t *testing.T) {
	earlier := counts{events.CallFailed: math.MaxUint32 - 4}
	assert.Equal(t, uint32(5), countsSince(new(command.Stats), &earlier)[events.CallFailed])
}
