package resilientotel_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/resilientotel"
	"github.com/resilient/resilient/integration/resilientslog"
)

// Every error of an http.Client quotes its URL, and a Run passes it on.
func TestURLInAnErrorOfRunShowsNoSecretInLogsSpansOrTheDashboard(t *testing.T) {
	dependency := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dependency.Close()
	var (
		reg   = command.NewRegistry()
		log   strings.Builder
		spans = tracetest.NewSpanRecorder()
		page  = httptest.NewRecorder()
	)
	defer resilientslog.Attach(reg, slog.New(slog.NewTextHandler(&log, nil)))()
	defer command.Must(resilientotel.Attach(reg, resilientotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))))()
	dashboard := admin.New(t.Context(), reg, admin.Options{})

	err := reg.Do(t.Context(), "maps", func(context.Context) error {
		resp, err := dependency.Client().Get(strings.Replace(dependency.URL, "//", "//secret@", 1) + "/route?key=secret")
		if err == nil {
			resp.Body.Close()
		}
		return err
	})
	require.ErrorContains(t, err, "key=secret", "the caller's own error is whole")

	dashboard.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/api/v1/status", nil))
	span := spans.Ended()[0]
	for _, text := range []string{log.String(), page.Body.String(), fmt.Sprintf("%+v %+v", span.Status(), span.Events())} {
		assert.Contains(t, text, dependency.URL+"/route")
		assert.NotContains(t, text, "secret")
	}
}
