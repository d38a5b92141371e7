package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
)

// origin is where an event comes from.
type origin struct {
	entry     *entry
	partition string
	number    int // of the attempt
}

// tell counts an event, and publishes it if anybody listens.
func (o origin) tell(ctx context.Context, kind events.Kind, d time.Duration, err error) {
	wanted := o.entry.count(kind)
	if wanted {
		o.publish(ctx, kind, d, err)
	}
}

func (o origin) publish(ctx context.Context, kind events.Kind, d time.Duration, err error) {
	o.entry.reg.bus.Publish(ctx, o.event(kind, d, err))
}

func (o origin) event(kind events.Kind, d time.Duration, err error) events.Event {
	return events.Event{
		Kind: kind, Command: o.entry.name, Partition: o.partition,
		Time: time.Now(), Attempt: o.number, Duration: d, Err: err,
	}
}

// named adds the command's name to the error of a layer.
func (o origin) named(err error) error {
	return &errs.Call{Command: o.entry.name, Partition: o.partition, Err: err}
}
