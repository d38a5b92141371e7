package resilienthttp

import (
	"context"
	"net/http"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/integration/internal/adapter"
)

// PriorityOf returns the priority that r's client sent, or bulkhead.Normal. Any
// client can claim any priority, so make it [ServerOptions.Priority] only where
// the clients are trusted.
func PriorityOf(r *http.Request) bulkhead.Priority {
	return adapter.ParsePriority(r.Header.Get(adapter.PriorityHeader))
}

// sendPriority puts ctx's priority in header. It replaces one that is there, so
// that a proxy does not pass on a claim which it has not trusted.
func sendPriority(ctx context.Context, header http.Header) {
	delete(header, adapter.PriorityHeader)
	if p := bulkhead.PriorityOf(ctx); p != bulkhead.Normal && header != nil {
		header[adapter.PriorityHeader] = []string{adapter.FormatPriority(p)}
	}
}
