package refusal_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/refusal"
)

func TestDelayIsTheShorterOfASuccessAndAFailure(t *testing.T) {
	const ms, none = time.Millisecond, -1
	for _, c := range []struct{ success, failure, want time.Duration }{
		{none, none, 0},
		{10 * ms, none, 10 * ms},
		{none, 3 * ms, 3 * ms},
		{10 * ms, ms, ms},
		{10 * ms, 5 * time.Second, 10 * ms},
		{time.Minute, 5 * time.Second, time.Second},
		{10 * ms, 0, 0},
	} {
		var d refusal.Delay
		if c.success != none {
			d.Succeeded(c.success)
		}
		if c.failure != none {
			d.Failed(c.failure)
		}
		assert.Equal(t, c.want, d.Get(), "%+v", c)
		d.Reset()
		assert.Zero(t, d.Get())
	}
}

func TestDelayFollowsRecentCalls(t *testing.T) {
	var d refusal.Delay
	for _, took := range []time.Duration{500 * time.Millisecond, 2 * time.Millisecond, 80 * time.Millisecond} {
		for range 100 {
			d.Succeeded(took)
		}
		assert.InEpsilon(t, took, d.Get(), 0.15)
	}
}
