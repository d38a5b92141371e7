package resilientgrpc_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

func TestPriorityCrossesHopsOnlyWhereItIsTrusted(t *testing.T) {
	trusting := resilientgrpc.ServerOptions{Priority: resilientgrpc.PriorityOf}
	seen := make(chan bulkhead.Priority, 1)
	inner, _ := guard(t, trusting)
	backend := answering(func(ctx context.Context, _ int64) error { seen <- bulkhead.PriorityOf(ctx); return nil }).
		start(t, inner.ServerOptions()...).protected(t, safe)

	for i, options := range []resilientgrpc.ServerOptions{trusting, {}} {
		for _, call := range kinds {
			edge, _ := guard(t, options)
			client := answering(func(ctx context.Context, _ int64) error {
				md, _ := metadata.FromIncomingContext(ctx) // as a proxy forwards it
				return call(metadata.NewOutgoingContext(ctx, md), backend)
			}).start(t, edge.ServerOptions()...).protected(t, safe)

			for _, sent := range []bulkhead.Priority{bulkhead.Low, bulkhead.Normal, bulkhead.High} {
				require.NoError(t, call(bulkhead.WithPriority(t.Context(), sent), client))
				want := bulkhead.Normal
				if i == 0 {
					want = sent
				}
				assert.Equal(t, want, <-seen)
			}
			require.NoError(t, call(metadata.AppendToOutgoingContext(t.Context(), "resilient-priority", "urgent"), client))
			assert.Equal(t, bulkhead.Normal, <-seen)
		}
	}
}
