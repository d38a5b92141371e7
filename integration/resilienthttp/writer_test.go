package resilienthttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/resilienthttp"
)

func TestTimeLimitIsLiftedOnceTheResponseIsAStream(t *testing.T) {
	for contentType, want := range map[string]time.Duration{
		"text/event-stream; charset=utf-8": time.Hour, "application/x-ndjson": time.Hour, "text/html": 5 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			h, reg := guard(t, resilienthttp.ServerOptions{}, func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				_, limited := ctx.Deadline()
				assert.True(t, limited)
				w.Header().Set("Content-Type", contentType)
				flush(w, "first")
				select {
				case <-ctx.Done():
					assert.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
				case <-time.After(time.Hour):
				}
			}, "timeout.enabled=true")
			began := time.Now()
			visit(h)
			assert.Equal(t, want, time.Since(began), contentType)
			assert.Zero(t, command.Must(reg.Stats("server")).InFlight)
		})
	}
}

func TestTimeLimitDoesNotCutTheAdminEventStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dashboard := admin.New(t.Context(), command.NewRegistry(), admin.Options{})
		h, _ := guard(t, resilienthttp.ServerOptions{}, dashboard.ServeHTTP, "timeout.enabled=true")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		w, began := httptest.NewRecorder(), time.Now()
		h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/"+adminapi.PathEvents, nil))
		assert.Equal(t, 200, w.Code, w.Body)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
