package collapser

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/clock"
)

type constant int

func (c constant) Run(context.Context) (int, error) { return int(c), nil }
func (constant) After()                             {}

func TestExpiredRunsAreDroppedAsCallsPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := New[int](Settings{Enabled: true, Window: 100 * time.Millisecond, BatchSize: 1})
		require.NoError(t, err)
		for i := range 1000 {
			value, _, err := g.Join(t.Context(), strconv.Itoa(i), clock.Never, constant(i)).Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, i, value)
			time.Sleep(10 * time.Millisecond)
		}
		assert.Len(t, g.flights, 10)
		g.ForgetAll()
		assert.Empty(t, g.flights)
	})
}
