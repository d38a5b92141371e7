// Package quiet helps tests that provoke panics on purpose.
package quiet

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// Log is what went to slog's default logger.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Capture sends the default logger to a Log until the test ends. The test must
// not be parallel.
func Capture(t testing.TB) *Log {
	l, old := new(Log), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(l, nil)))
	t.Cleanup(func() { slog.SetDefault(old) })
	return l
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// Panics returns how many recovered panics were logged.
func (l *Log) Panics() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), "recovered a panic")
}

// String returns all that was logged.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
