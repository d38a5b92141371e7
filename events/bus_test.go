package events_test

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func TestCallEventsCannotCrowdOutStateChanges(t *testing.T) {
	var bus events.Bus
	sub := bus.Subscribe()
	for range 5000 {
		bus.Publish(t.Context(), events.Event{Kind: events.CallSucceeded})
	}
	bus.Publish(t.Context(), events.Event{Kind: events.CircuitOpened})
	sub.Close()
	sub.Close()
	var got []events.Event
	for e := range sub.C {
		got = append(got, e)
	}
	assert.Equal(t, events.CircuitOpened, got[len(got)-1].Kind)
	assert.EqualValues(t, 5001, uint64(len(got))+sub.Dropped())
}

func TestOnlyWhatIsListenedForIsWanted(t *testing.T) {
	var bus events.Bus
	sub := bus.Subscribe(events.TimedOut)
	stop := bus.Observe(func(context.Context, events.Event) {}, events.CallFailed)
	for k := range events.NumKinds {
		assert.Equal(t, k == events.TimedOut || k == events.CallFailed, bus.Wants(k))
		assert.NotEmpty(t, k.String())
	}
	bus.Publish(t.Context(), events.Event{Kind: events.CallFailed})
	assert.Empty(t, sub.C)
	stop()
	sub.Close()
	assert.False(t, bus.WantsFinal() || bus.Wants(events.TimedOut))
}

func TestStateChangesAreDeliveredInOrderOneAtATime(t *testing.T) {
	var bus events.Bus
	var got []int // unguarded, so the race detector sees any overlap
	bus.Observe(func(_ context.Context, e events.Event) { got = append(got, e.Attempt) })
	var order sync.Mutex
	var senders sync.WaitGroup
	next := 0
	for range 8 {
		senders.Go(func() {
			for range 500 {
				order.Lock()
				next++
				bus.Queue(events.Event{Kind: events.SettingsChanged, Attempt: next})
				order.Unlock()
				bus.Flush()
			}
		})
	}
	senders.Wait()
	assert.Len(t, got, 4000)
	assert.True(t, slices.IsSorted(got))
}

func TestObserverThatEndsItsGoroutineDoesNotWedgeTheBus(t *testing.T) {
	quiet.Capture(t)
	var bus events.Bus
	sub := bus.Subscribe()
	bus.Observe(func(context.Context, events.Event) { runtime.Goexit() }, events.CircuitOpened)
	var sender sync.WaitGroup
	sender.Go(func() { bus.Publish(t.Context(), events.Event{Kind: events.CircuitOpened}) })
	sender.Wait()
	bus.Publish(t.Context(), events.Event{Kind: events.CircuitClosed})
	assert.Len(t, sub.C, 2)
}
