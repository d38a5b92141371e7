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
	"github.com/resilient/resilient/internal/testutil/quiet"
)

// Every error of an http.Client quotes its URL, and a Run passes it on.
func TestURLInAnErrorOfRunShowsNoSecretInLogsSpansOrTheDashboard(t *testing.T) {
	dependency := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dependency.Close()
	texts, err := shown(t, func(context.Context) error {
		resp, err := dependency.Client().Get(strings.Replace(dependency.URL, "//", "//secret@", 1) + "/route?key=secret")
		if err == nil {
			resp.Body.Close()
		}
		return err
	})
	require.ErrorContains(t, err, "key=secret", "the caller's own error is whole")
	for _, text := range texts {
		assert.Contains(t, text, dependency.URL+"/route")
		assert.NotContains(t, text, "secret")
	}
}

func TestAHugePanicIsShownByItsEndsAndWithoutSecrets(t *testing.T) {
	panics := quiet.Capture(t)
	texts, err := shown(t, func(context.Context) error {
		panic(fmt.Errorf("%s: connection refused", strings.Repeat("postgres://app:hunter2@db/app?key=hunter2 ", 250_000)))
	})
	require.Error(t, err)
	for _, text := range append(texts, panics.String()) {
		assert.Regexp(t, "postgres://db/app .*connection refused", text)
		assert.NotContains(t, text, "hunter2")
		assert.Less(t, len(text), 50_000)
	}
}

// shown makes one call, and returns what the log, the dashboard and its span say of it.
func shown(t *testing.T, run func(context.Context) error) ([]string, error) {
	var (
		reg   = command.NewRegistry()
		log   strings.Builder
		spans = tracetest.NewSpanRecorder()
		page  = httptest.NewRecorder()
	)
	defer resilientslog.Attach(reg, slog.New(slog.NewTextHandler(&log, nil)))()
	defer command.Must(resilientotel.Attach(reg, resilientotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))))()
	dashboard := admin.New(t.Context(), reg, admin.Options{})

	err := reg.Do(t.Context(), "maps", run)
	dashboard.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/api/v1/status", nil))
	span := spans.Ended()[0]
	text := span.Status().Description
	for _, e := range span.Events() {
		for _, attr := range e.Attributes {
			text += " " + attr.Value.AsString()
		}
	}
	return []string{log.String(), page.Body.String(), text}, err
}
