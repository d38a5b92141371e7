package resilientslog

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/internal/catalog"
	"github.com/resilient/resilient/integration/internal/telemetry"
	"github.com/resilient/resilient/internal/redact"
)

// Attach logs reg's failures and state changes to logger, or with nil to
// slog.Default, until stop is called. stop logs the counts that it still holds.
// A first failure is logged in its call, with that call's context.
func Attach(reg *command.Registry, logger *slog.Logger) (stop func()) {
	l := &limiter{out: output{logger}, subjects: make(map[subject]*repeats)}
	var logged []events.Kind
	for kind := range events.NumKinds {
		if catalog.Kinds[kind].Log != "" {
			logged = append(logged, kind)
		}
	}
	stopObserving := reg.Events().Observe(l.observe, logged...)
	return func() {
		stopObserving()
		l.stop()
	}
}

type output struct{ logger *slog.Logger }

func (o output) handler() slog.Handler { return cmp.Or(o.logger, slog.Default()).Handler() }

func (o output) wants(ctx context.Context, kind events.Kind) bool {
	return o.handler().Enabled(ctx, catalog.Kinds[kind].Level)
}

// event logs e, as the latest of count like it.
func (o output) event(ctx context.Context, e *events.Event, count int) {
	kind := &catalog.Kinds[e.Kind]
	r := slog.NewRecord(e.Time, kind.Level, "resilient: "+kind.Log, 0)
	if kind.Topic.Shared() {
		r.AddAttrs(slog.String("group", e.Command))
	} else if e.Command != "" {
		r.AddAttrs(slog.String("command", e.Command))
	}
	if e.Partition != "" {
		r.AddAttrs(slog.String("partition", redact.Clip(e.Partition, redact.LogLimit)))
	}
	if e.Kind.IsFinal() {
		r.AddAttrs(slog.Int("attempts", e.Attempt), slog.Duration("duration", e.Duration))
	}
	for _, c := range e.Changes {
		r.AddAttrs(slog.Group(c.Key, slog.String("from", c.From), slog.String("to", c.To)))
	}
	if e.Reason != "" {
		r.AddAttrs(slog.String("reason", e.Reason))
	}
	if e.Err != nil {
		r.AddAttrs(slog.String("error", telemetry.ErrorText(e.Err)))
	}
	r.AddAttrs(slog.Int("count", count))
	_ = o.handler().Handle(ctx, r) // as slog.Logger does: there is nowhere to report it
}

// overflow logs how many events of each kind found no room, at the highest of their levels.
func (o output) overflow(counts *[events.NumKinds]int) {
	var attrs []slog.Attr
	level := slog.LevelInfo
	for kind := range events.NumKinds {
		if counts[kind] > 0 {
			attrs, level = append(attrs, slog.Int(telemetry.EventName(kind), counts[kind])), max(level, catalog.Kinds[kind].Level)
		}
	}
	if attrs != nil {
		slog.New(o.handler()).LogAttrs(context.Background(), level, "resilient: further events, too many to log", attrs...)
	}
}
