// Package batch is a temporary shim for package collapser.
package batch

import (
	"time"

	"github.com/resilient/resilient/collapser"
)

type Gatherer[S, K comparable, R any] = collapser.Gatherer[S, K, R]

func LimitsOf(enabled bool, window time.Duration, size int) collapser.Settings {
	return collapser.Settings{Batch: enabled, BatchWindow: window, BatchSize: size}
}
