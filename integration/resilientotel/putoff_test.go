package resilientotel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/resilientslog"
)

func TestJobsAtARateLimitAreNoFailureInSpansTheLogOrTheDashboard(t *testing.T) {
	attached(t, func(s *service) {
		var log strings.Builder
		stopLog := resilientslog.Attach(s.reg, slog.New(slog.NewTextHandler(&log, nil)))
		dashboard := admin.New(s.Context(), s.reg, admin.Options{})
		send := s.add(spec{
			Name: "send", Run: func(context.Context, int) (int, error) { return 0, nil },
			Settings: func(s *config.Settings) { s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst = true, 10, 1 },
		})
		queue := command.Must(durable.New(durable.NewMemoryStore(), durable.Options{}))
		mail := command.Must(durable.Register(queue, durable.Spec[int, int]{Kind: "mail", Run: send.Execute}))
		for i := range 300 {
			require.NoError(s, mail.Enqueue(s.Context(), fmt.Sprint(i), i))
		}
		go func() { _ = queue.Run(s.Context()) }()
		for send.Stats().Succeeded < 300 {
			time.Sleep(time.Second)
			var status adminapi.Status
			page := httptest.NewRecorder()
			dashboard.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/api/v1/status", nil))
			require.NoError(s, json.Unmarshal(page.Body.Bytes(), &status))
			require.Equal(s, adminapi.Healthy, status.Commands[0].Health)
			require.Zero(s, status.Commands[0].ErrorRate+status.Summary.ErrorRate)
		}
		require.NoError(s, queue.Close())
		stopLog()

		assert.Empty(s, log.String())
		putOff := 0
		for _, span := range s.spans.Ended() {
			require.NotEqual(s, codes.Error, span.Status().Code)
			if attr(span, "resilient.outcome") == "put_off" {
				putOff++
			}
		}
		assert.Positive(s, putOff)
		assert.EqualValues(s, send.Stats().PutOff, putOff)
	})
}
