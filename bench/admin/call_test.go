package admin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
)

// BenchmarkCall times one of 1,000 commands with no handler, with one, and while
// another goroutine refreshes the dashboard without a pause.
func BenchmarkCall(b *testing.B) {
	for _, outcome := range []struct {
		name string
		err  error
	}{{"succeeding", nil}, {"failing", errDown}} {
		for _, mode := range []string{"alone", "attached", "refreshing"} {
			b.Run(outcome.name+"/"+mode, func(b *testing.B) {
				reg := command.NewRegistry()
				all := commands(reg, 1000)
				c := all[0]
				if outcome.err != nil {
					c = all[1] // it has no circuit, so every call runs
				}
				if mode != "alone" {
					handler := admin.New(b.Context(), reg, admin.Options{})
					if mode == "refreshing" {
						refreshWithoutPause(b, handler)
					}
				}
				for b.Loop() {
					_, _ = c.Execute(context.Background(), outcome.err)
				}
			})
		}
	}
}

func refreshWithoutPause(b *testing.B, handler http.Handler) {
	var wg sync.WaitGroup
	b.Cleanup(wg.Wait)
	ctx := b.Context()
	wg.Go(func() {
		for ctx.Err() == nil {
			for _, path := range pageRefresh {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/v1/"+path, nil))
			}
		}
	})
}
