package operate

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/eventbus"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/catalog"
)

func TestOperateShowsAStatisticFromItsRowAlone(t *testing.T) {
	old := catalog.Stats
	t.Cleanup(func() { catalog.Stats = old })
	add := func(name string, unit adminapi.Unit, note string, v adminapi.Value) {
		catalog.Stats = append(slices.Clip(catalog.Stats), catalog.Stat{
			Name: name, Title: name, Unit: unit, Note: note,
			OfCommand: func(*catalog.Sample) catalog.Reading { return catalog.Reading{Value: v, Applies: true} },
		})
	}
	add("share", adminapi.Share, "", adminapi.Value{Number: 0.004})
	add("time", adminapi.Seconds, "", adminapi.Value{Number: 0.038})
	add("pace", "{call}/s", "", adminapi.Value{Number: 12.5})
	add("pets", "{pet}", "{} pets", adminapi.Value{Number: 3})
	add("why", adminapi.Text, "because {}", adminapi.Value{Text: "it rained" + escapeSequences})
	startProgram(t)

	assert.NotContains(t, operate(t, 0, "status mail"), "STATISTIC")
	out := operate(t, 0, "status mail --details")
	assert.Contains(t, out, "3 pets, because it rained")
	assert.Regexp(t, `mail +share +0.4%\nmail +time +38ms\nmail +pace +12.5/s\nmail +pets +3\nmail +why +it rained`, out)
}

func TestOperateEventsShowTheirReason(t *testing.T) {
	p := startProgram(t)
	o := beginOperation(t, "events")
	o.notes.Await(t, "connected", 1)
	eventbus.Of(p.reg.Events()).Publish(t.Context(), events.Event{Kind: events.CircuitOpened, Command: "mail", Reason: "17 failures in a row"})
	o.out.Await(t, ` mail CircuitOpened reason="17 failures in a row"`, 1)
	o.interrupt()
	o.end(t, 0)
}
