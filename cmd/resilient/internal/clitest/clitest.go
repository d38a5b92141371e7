// Package clitest helps the tests of the tool's commands.
package clitest

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Buffer collects output. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *Buffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *Buffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Await waits until text has been written that many times.
func (t *Buffer) Await(tb testing.TB, text string, times int) {
	tb.Helper()
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, strings.Count(t.String(), text), times, "%q in %q", text, t)
	}, 30*time.Second, 2*time.Millisecond)
}
