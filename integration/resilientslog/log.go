package resilientslog

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/ops/telemetry"
)

// A topic has its own room in the log.
type topic uint8

const (
	calls topic = iota
	circuits
	settings
	numTopics
)

var lines = map[events.Kind]struct {
	topic   topic
	level   slog.Level
	message string
}{
	events.CallFailed:       {calls, slog.LevelError, "resilient: call failed"},
	events.CallDegraded:     {calls, slog.LevelWarn, "resilient: call answered by a fallback or a stale entry"},
	events.CacheStoreFailed: {calls, slog.LevelWarn, "resilient: cache store failed"},
	events.ChaosInjected:    {calls, slog.LevelWarn, "resilient: chaos injected"},
	events.CircuitOpened:    {circuits, slog.LevelError, "resilient: circuit opened"},
	events.CircuitClosed:    {circuits, slog.LevelInfo, "resilient: circuit closed"},
	events.SettingsChanged:  {settings, slog.LevelInfo, "resilient: settings changed"},
	events.SettingsRejected: {settings, slog.LevelError, "resilient: settings rejected"},
}

// Attach logs reg's failures and state changes to logger, or with nil to
// slog.Default, until stop is called. stop logs the counts that are still owed.
// A first failure is logged in its call, with that call's context.
func Attach(reg *command.Registry, logger *slog.Logger) (stop func()) {
	l := &limiter{out: output{logger}, held: make(map[subject]*repeats)}
	stopObserving := reg.Events().Observe(l.observe, slices.Collect(maps.Keys(lines))...)
	return func() {
		stopObserving()
		l.stop()
	}
}

type output struct{ logger *slog.Logger }

func (o output) handler() slog.Handler { return cmp.Or(o.logger, slog.Default()).Handler() }

func (o output) wants(ctx context.Context, kind events.Kind) bool {
	return o.handler().Enabled(ctx, lines[kind].level)
}

// event logs e, as the latest of count like it.
func (o output) event(ctx context.Context, e *events.Event, count int) {
	line := lines[e.Kind]
	r := slog.NewRecord(e.Time, line.level, line.message, 0)
	if line.topic == circuits {
		r.AddAttrs(slog.String("group", e.Command))
	} else if e.Command != "" {
		r.AddAttrs(slog.String("command", e.Command))
	}
	if e.Partition != "" {
		r.AddAttrs(slog.String("partition", e.Partition))
	}
	if e.Kind.IsFinal() {
		r.AddAttrs(slog.Int("attempts", e.Attempt), slog.Duration("duration", e.Duration))
	}
	for _, c := range e.Changes {
		r.AddAttrs(slog.Group(c.Key, slog.String("from", c.From), slog.String("to", c.To)))
	}
	if e.Err != nil {
		r.AddAttrs(slog.String("error", telemetry.ErrorText(e.Err)))
	}
	r.AddAttrs(slog.Int("count", count))
	_ = o.handler().Handle(ctx, r) // as slog.Logger does: there is nowhere to report it
}

// overflow logs how many events of each kind found no room, at the gravest of their levels.
func (o output) overflow(counts *[events.NumKinds]int) {
	var attrs []slog.Attr
	level := slog.LevelInfo
	for kind := range events.NumKinds {
		if counts[kind] > 0 {
			attrs, level = append(attrs, slog.Int(telemetry.EventName(kind), counts[kind])), max(level, lines[kind].level)
		}
	}
	if attrs != nil {
		slog.New(o.handler()).LogAttrs(context.Background(), level, "resilient: further events, too many to log", attrs...)
	}
}
