package collapser_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/collapser"
)

// BenchmarkNothingShared is the worst case: each call pays for a run of its own.
func BenchmarkNothingShared(b *testing.B) {
	for name, fn := range map[string]func(context.Context) (int, error){
		"ignores": func(context.Context) (int, error) { return 1000, nil },
		"derives": func(ctx context.Context) (int, error) {
			_, cancel := context.WithCancel(ctx)
			cancel()
			return 1000, nil
		},
	} {
		b.Run(name+"/collapser", func(b *testing.B) {
			c, err := collapser.New[int](collapser.Settings{Enabled: true, BatchSize: 1})
			require.NoError(b, err)
			for b.Loop() {
				_, _ = c.Do(b.Context(), "key", fn)
			}
		})
		b.Run(name+"/singleflight", func(b *testing.B) {
			var g singleflight.Group
			for ctx := b.Context(); b.Loop(); {
				select {
				case <-g.DoChan("key", func() (any, error) { return fn(ctx) }):
				case <-ctx.Done():
				}
			}
		})
	}
}
