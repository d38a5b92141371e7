package durable_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func TestPanicsOfManyJobsAreCountedAndKeepNoSecret(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		log := quiet.Capture(t)
		n := plain(t, store, spec{Run: func(context.Context, string) (string, error) {
			panic(errors.New("dial postgres://app:hunter2@db/app: refused"))
		}})
		for i := range 50 {
			_, err := n.kind.Do(t.Context(), strconv.Itoa(i), "x")
			require.Error(t, err)
		}
		require.Equal(t, "panic: dial postgres://db/app: refused", n.get("0").History[0].Error)
		time.Sleep(time.Minute)
		require.Equal(t, 1, log.Panics())
		require.Contains(t, log.String(), "count=49")
		require.NotContains(t, log.String(), "hunter2")
	})
}
