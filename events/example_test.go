package events_test

import (
	"context"
	"fmt"
	"time"

	"github.com/resilient/resilient/events"
)

func Example() {
	ctx := context.Background()
	var bus events.Bus // a registry has its own: reg.Events()
	stop := bus.Observe(func(_ context.Context, e events.Event) { fmt.Println(e) }, events.TimedOut)
	defer stop()
	bus.Publish(ctx, events.Event{Kind: events.TimedOut, Command: "users.get", Attempt: 2, Duration: time.Second})
	// Output: users.get TimedOut attempt=2 duration=1s
}
