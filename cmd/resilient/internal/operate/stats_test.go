package operate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func TestOperateShowsAStatisticFromItsRowAlone(t *testing.T) {
	catalog, c := new(adminapi.Catalog), adminapi.Command{Name: "mail", Stats: make(adminapi.Values)}
	add := func(name string, unit adminapi.Unit, note string, v adminapi.Value) {
		catalog.Stats, c.Stats[name] = append(catalog.Stats, adminapi.Stat{Key: name, Title: name, Unit: unit, Note: note}), v
	}
	add("share", adminapi.Share, "", adminapi.Value{Number: 0.004})
	add("time", adminapi.Seconds, "", adminapi.Value{Number: 0.038})
	add("pace", "{call}/s", "", adminapi.Value{Number: 12.5})
	add("pets", "{pet}", "{} pets", adminapi.Value{Number: 3})
	add("why", adminapi.Text, "because {}", adminapi.Value{Text: "it rained" + escapeSequences})

	assert.Contains(t, statusNotes(c, catalog), "3 pets, because it rained")
	var out strings.Builder
	require.NoError(t, printDetails(&out, []adminapi.Command{c}, catalog))
	assert.Regexp(t, `mail +share +0.4%\nmail +time +38ms\nmail +pace +12.5/s\nmail +pets +3\nmail +why +it rained\\u001b`, out.String())
}

func TestOperateEventsShowTheirReason(t *testing.T) {
	p := startProgram(t)
	o := beginOperation(t, "events")
	o.notes.Await(t, "connected", 1)
	p.reg.Events().Publish(t.Context(), events.Event{Kind: events.CircuitOpened, Command: "mail", Reason: "17 failures in a row"})
	o.out.Await(t, ` mail CircuitOpened reason="17 failures in a row"`, 1)
	o.interrupt()
	o.end(t, 0)
}
