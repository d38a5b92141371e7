package chaos_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/chaos"
)

func TestFaultsComeAtTheirRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := chaos.Settings{Enabled: true, ErrorRate: 0.1, LatencyRate: 0.3, Latency: time.Second}
		in, err := chaos.New(s)
		require.NoError(t, err)
		measure := func() (runs int, delays float64) {
			began := time.Now()
			for range 10000 {
				_, _ = chaos.Do(t.Context(), in, func(context.Context) (int, error) { runs++; return 0, nil })
			}
			return runs, time.Since(began).Seconds()
		}
		runs, delays := measure()
		assert.InDelta(t, 9000, runs, 250)
		assert.InDelta(t, 3000, delays, 350)

		s.Enabled = false
		require.NoError(t, in.Configure(s))
		runs, delays = measure()
		assert.Equal(t, 10000, runs)
		assert.Zero(t, delays)
	})
}
