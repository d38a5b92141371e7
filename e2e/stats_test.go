package e2e

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/retrypolicy"
)

func TestPageShowsAStatisticFromItsRowAloneAndAnEventsReason(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	app.add(spec{Name: "hosts"})
	app.spoil("/status", edits(func(s *adminapi.Status) {
		s.Catalog.Stats = append(s.Catalog.Stats,
			adminapi.Stat{Key: "letters", Unit: "{letter}", Note: "{} letters", Tone: adminapi.Info},
			adminapi.Stat{Key: "typing", Unit: adminapi.Seconds, Title: "Time to type"},
			adminapi.Stat{Key: "why", Unit: adminapi.Text, Title: "Why"})
	}))
	app.spoil("/command", edits(func(d *adminapi.Detail) {
		d.Stats = adminapi.Values{"letters": {Number: 23}, "typing": {Number: 1.8}, "why": {Text: "<b>rain"}}
		d.WorstPartitions = []adminapi.Partition{{Name: "a", Circuit: "closed", Stats: adminapi.Values{"typing": {Number: 0.5}}}}
	}))
	app.reg.Events().Publish(t.Context(), events.Event{Kind: events.CircuitOpened, Command: "hosts", Time: time.Now(), Reason: "17 failures in a row"})

	p := app.page("hosts")
	p.sees(".heading", "23 letters")
	p.sees(".vitals", "Time to type", "1.8 s", "Why: <b>rain")
	p.sees(".feed li", "Circuit opened", "17 failures in a row")
}

func TestPageShowsWhatWasLearnedAndStreamsQuotasAndEndpoints(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	learner := app.add(spec{Name: "learner"})
	call(learner, 200, nil)
	app.drive(learner, errDown)

	chat := command.Must(command.NewStream(app.reg, command.Spec[int, iter.Seq2[int, error]]{
		Name: "chat",
		Run: func(context.Context, int) (iter.Seq2[int, error], error) {
			return func(yield func(int, error) bool) { _ = yield(1, nil) && yield(2, nil) }, nil
		},
	}))
	next, stop := iter.Pull2(chat.Execute(t.Context(), 0))
	defer stop()
	_, err, _ := next()
	require.NoError(t, err)

	slowDown := command.Classified(retrypolicy.After(errDown, time.Hour), command.Throttled)
	call(app.add(spec{Name: "quota", Quota: func(context.Context, error) string { return "key" }}), 1, slowDown)
	app.drive(app.add(spec{Name: "regions", Endpoints: []command.Endpoint[error]{{Name: "eu"}, {Name: "us", Rank: 1}}}), nil)
	app.set("regions", "endpoints.drained", "eu")

	p := app.overview()
	p.sees(row("learner"), "Circuit at ", ": opened after")
	p.sees(row("chat"), "open streams: 1")
	p.sees(row("quota"), "paused quotas: 1")
	p.sees(row("regions"), "1 drained")
	p.click(row("learner") + " a")
	p.sees(".vitals", "Circuit opens after", "failures in a row", ": opened after")
	p = app.page("regions")
	p.sees(".vitals", "eu: rank 0", "drained", "us: rank 1")
}

func TestMoreRunsThanTheLimitAreExplained(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{})
	db := app.add(spec{
		Name: "db", Settings: func(s *config.Settings) { s.Timeout.Limit = time.Hour },
		Run: func(ctx context.Context, _ error) (string, error) { <-ctx.Done(); return "", ctx.Err() },
	})
	for range 14 {
		go func() { _, _ = db.Execute(t.Context(), nil) }()
	}
	p := app.overview()
	p.sees(row("db")+" .in-flight", "14")
	app.set("db", "bulkhead.limit", "5")
	p.sees(row("db")+" .in-flight", "14 limit 5, once earlier runs end")
	p.fitsAnyWidth()
}
