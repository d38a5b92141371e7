package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSecondRunPrintsTheStoredReceipt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	var first, second strings.Builder
	require.NoError(t, pay(t.Context(), &first, path, "order-1", time.Millisecond))
	require.NoError(t, pay(t.Context(), &second, path, "order-1", time.Millisecond))
	require.Equal(t, 4, strings.Count(first.String(), "the bank is down"))
	require.Equal(t, "paid 1250 cents for order-1, at attempt 5\n", second.String())
}
