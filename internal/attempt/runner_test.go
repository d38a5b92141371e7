package attempt

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/clock"
)

// Each postponement races the end of the ring that prompted it.
func TestRunWithNoDeadlineIsOverdueAgainAfterEachPostponement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const times = 50_000
		r := newRunner()
		run := r.Get()
		run.Job = func(*Context) { time.Sleep(times*time.Millisecond + time.Microsecond) }
		run.Start(t.Context(), Limits{Now: r.Clock.Now(), Deadline: clock.Never}, r.Clock.Now()+time.Millisecond)
		overdue := 0
		for ; run.Overdue(); overdue++ {
			now := r.Clock.Now()
			run.Postpone(now, now+time.Millisecond)
		}
		run.Wait(0)
		run.Put()
		assert.Equal(t, times, overdue)
	})
}
