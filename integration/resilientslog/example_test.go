package resilientslog_test

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientslog"
)

func ExampleAttach() {
	reg := command.NewRegistry()
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTimes}))

	stop := resilientslog.Attach(reg, logger)
	defer stop()

	for range 20 {
		_ = reg.Do(context.Background(), "db", func(context.Context) error { return errors.New("connection refused") })
	}
	// Output:
	// level=ERROR msg="resilient: call failed" command=db attempts=1 error="connection refused" count=1
	// level=ERROR msg="resilient: circuit opened" group=db reason="opened after 20 failures in a row; no call has succeeded yet" count=1
	// level=ERROR msg="resilient: call failed" command=db attempts=1 error="connection refused" count=19
}

func withoutTimes(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == "duration" {
		return slog.Attr{}
	}
	return a
}
