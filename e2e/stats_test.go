package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/internal/eventbus"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/catalog"
)

func TestPageShowsAStatisticFromItsRowAloneAndAnEventsReason(t *testing.T) {
	old := catalog.Stats
	t.Cleanup(func() { catalog.Stats = old })
	add := func(st catalog.Stat, read func(name string) adminapi.Value) {
		st.OfPartition = func(_ *catalog.Sample, p *command.PartitionStats) catalog.Reading {
			return catalog.Reading{Value: read(p.Name), Applies: p.Name != ""}
		}
		catalog.Stats = append(slices.Clip(catalog.Stats), st)
	}
	add(catalog.Stat{Name: "letters", Unit: "{letter}", Note: "{} letters", Tone: adminapi.Info, AcrossPartitions: adminapi.Sum},
		func(name string) adminapi.Value { return adminapi.Value{Number: float64(len(name))} })
	add(catalog.Stat{Name: "typing", Unit: adminapi.Seconds, Title: "Time to type", AcrossPartitions: adminapi.Max},
		func(name string) adminapi.Value { return adminapi.Value{Number: float64(len(name)) / 10} })
	add(catalog.Stat{Name: "why", Unit: adminapi.Text, Title: "Why", AcrossPartitions: adminapi.Max},
		func(name string) adminapi.Value {
			return adminapi.Value{Number: float64(len(name)), Text: "<b>" + name}
		})

	app := start(t, admin.Options{})
	hosts := app.add(spec{Name: "hosts", Partition: func(_ context.Context, err error) string { return fmt.Sprint(err) }})
	call(hosts, 1, nil)
	call(hosts, 1, errDown)
	eventbus.Of(app.reg.Events()).Publish(t.Context(), events.Event{Kind: events.CircuitOpened, Command: "hosts", Time: time.Now(), Reason: "17 failures in a row"})

	p := app.page("hosts")
	p.sees(".heading", "23 letters")
	p.sees(".vitals", "Time to type", "1.8 s", "Why: <b>connection refused")
	p.sees(".partitions", "Time to type: 500 ms", "Why: <b><nil>")
	p.sees(".feed li", "Circuit opened", "17 failures in a row")
}
