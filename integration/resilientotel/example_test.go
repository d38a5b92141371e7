package resilientotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientotel"
)

func ExampleAttach() {
	recorder, reg := tracetest.NewSpanRecorder(), command.NewRegistry()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))

	stop, err := resilientotel.Attach(reg)
	if err != nil {
		log.Fatal(err)
	}
	defer stop()

	_ = reg.Do(context.Background(), "db", func(context.Context) error { return nil })
	for _, attr := range recorder.Ended()[0].Attributes() {
		fmt.Println(attr.Key, attr.Value.AsInterface())
	}
	// Output:
	// resilient.command db
	// resilient.group db
	// resilient.outcome succeeded
	// resilient.attempts 1
}
