package resilientgrpc

import (
	"context"

	"google.golang.org/grpc/metadata"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/integration/internal/adapter"
)

// priorityKey is adapter.PriorityHeader as gRPC spells it.
const priorityKey = "resilient-priority"

// PriorityOf returns the priority that the client of a server's call sent, or
// bulkhead.Normal. Any client can claim any priority, so make it, or call it from,
// [ServerOptions.Priority] only where the clients are trusted.
func PriorityOf(ctx context.Context, _ string) bulkhead.Priority {
	sent := metadata.ValueFromIncomingContext(ctx, priorityKey)
	if len(sent) == 0 {
		return bulkhead.Normal
	}
	return adapter.ParsePriority(sent[len(sent)-1])
}

// sendPriority returns ctx with its priority in its outgoing metadata.
func sendPriority(ctx context.Context) context.Context {
	if p := bulkhead.PriorityOf(ctx); p != bulkhead.Normal {
		return metadata.AppendToOutgoingContext(ctx, priorityKey, adapter.FormatPriority(p))
	}
	return ctx
}

// dropSentPriority returns ctx without the priority that the client sent, so that
// a handler which forwards its metadata does not pass on a claim that it has not trusted.
func dropSentPriority(ctx context.Context) context.Context {
	if len(metadata.ValueFromIncomingContext(ctx, priorityKey)) == 0 {
		return ctx
	}
	md, _ := metadata.FromIncomingContext(ctx)
	md.Delete(priorityKey)
	return metadata.NewIncomingContext(ctx, md)
}
