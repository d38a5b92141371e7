// Package flight is a temporary shim for package collapser.
package flight

import (
	"time"

	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/internal/clock"
)

type Share[T any] = collapser.Share[T]

type Group[T any] struct{ collapser.Collapser[T] }

func New[T any](*clock.Clock) *Group[T] {
	g := new(Group[T])
	g.SetWindow(0)
	return g
}

func (g *Group[T]) SetWindow(d time.Duration) {
	_ = g.Configure(collapser.Settings{Enabled: true, Window: d, BatchSize: 1})
}
