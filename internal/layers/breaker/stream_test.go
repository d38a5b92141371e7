package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/layers/breaker"
)

const ms = time.Millisecond

// rig is a breaker with the default settings that has seen 100 successes of 10 ms.
type rig struct {
	*breaker.Breaker
	t     *testing.T
	epoch time.Time
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, epoch: time.Now()}
		r.Breaker = breaker.New(breaker.Settings(circuit.DefaultSettings()), breaker.Options{Epoch: r.epoch})
		for range 100 {
			r.send().Done(breaker.Success, 10*ms)
		}
		test(r)
	})
}

func (r rig) now() time.Duration { return time.Since(r.epoch) }

func (r rig) send() breaker.Ticket {
	ticket, err := r.Allow()
	require.NoError(r.t, err)
	return ticket
}

func (r rig) stream() breaker.Ticket { return r.send().Opened().FirstData(10*ms, r.now()) }

func TestQuietStreamsAreNeverOverdueAndTeachNothing(t *testing.T) {
	withRig(t, func(r rig) {
		var open []breaker.Ticket
		for range 100 {
			open = append(open, r.send().Opened())
		}
		time.Sleep(time.Minute)
		r.send()
		assert.True(t, r.Healthy())
		open[0].Done(breaker.Success, time.Minute)
		assert.Equal(t, 10*ms, r.Stats().PeakLatency)
	})
}

func TestStreamsThatBreakOneAfterAnotherOpenTheCircuit(t *testing.T) {
	withRig(t, func(r rig) {
		var together []breaker.Ticket
		for range 100 {
			together = append(together, r.stream())
		}
		for _, ticket := range together {
			ticket.Done(breaker.Failure, time.Hour)
		}
		for range 16 {
			require.Equal(t, breaker.Closed, r.State())
			r.stream().Done(breaker.Failure, time.Hour)
		}
		assert.Equal(t, breaker.Open, r.State())
		assert.False(t, r.Admits(r.now()))

		time.Sleep(time.Second)
		require.True(t, r.Admits(r.now()))
		probe := r.send().Opened()
		assert.False(t, r.Admits(r.now()), "the probe is out")
		probe = probe.FirstData(10*ms, r.now())
		assert.Equal(t, breaker.Closed, r.State())
		probe.Done(breaker.Failure, time.Hour)
		assert.Equal(t, 1, r.Stats().Failures, "how it ends counts too")
	})
}

func TestOnlyRecentFailuresAreWorthRemembering(t *testing.T) {
	withRig(t, func(r rig) {
		assert.False(t, r.Remembers(r.now()))
		r.send().Done(breaker.Failure, ms)
		assert.True(t, r.Remembers(r.now()))
		assert.False(t, r.Remembers(r.now()+2*time.Minute))
		for range 16 {
			r.send().Done(breaker.Failure, ms)
		}
		assert.True(t, r.Remembers(r.now()+2*time.Minute))
		assert.False(t, r.Remembers(r.now()+time.Hour))
	})
}
