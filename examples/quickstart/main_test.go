package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTourShowsTheCircuitAndTheSwitch(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tour(&out, 10*time.Millisecond))
	assert.Regexp(t, `(?s)from fallback.*CircuitOpened.*CircuitHalfOpened.*CircuitClosed.*retry.enabled=true.*Retrying.*31 calls.* 0 failed`, out.String())
}
