package resilientgrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/clock"
)

const (
	// closingTime is how long a circuit is given to close once there is a connection.
	closingTime = 10 * time.Second
	// askEvery is the least time between two tries meanwhile.
	askEvery = 50 * time.Millisecond
)

// executeWhenReady is cmd.Execute for a call that may have grpc.WaitForReady. Such
// a call asks to outlast an outage, so a circuit that the outage has opened only
// delays it. A call with a fixed time limit has not asked for that.
func executeWhenReady[In call, Out any](cmd *command.Command[In, Out], in In) (Out, error) {
	r := in.common()
	out, err := cmd.Execute(r.caller, in)
	if err == nil || !refusedByCircuit(err) || !r.unconnected() || !r.waitsForReady() || fixedLimit(cmd) != clock.Never {
		return out, err
	}
	awaitReady(r.caller, r.cc)
	for giveUp := time.Now().Add(closingTime); ; {
		out, err = cmd.Execute(r.caller, in)
		if err == nil || !refusedByCircuit(err) || time.Now().After(giveUp) {
			return out, err
		}
		wait, _ := adapter.RetryAfter(err)
		_ = clock.Sleep(r.caller, min(max(wait, askEvery), closingTime)) // Execute reports the context's end
	}
}

func refusedByCircuit(err error) bool { return errors.Is(err, circuit.ErrOpen) && command.NotRun(err) }

// fixedLimit returns cmd's timeout.limit, or clock.Never if that is no number.
func fixedLimit[In, Out any](cmd *command.Command[In, Out]) time.Duration {
	if s := cmd.Settings().Timeout; s.Enabled && s.Limit > 0 {
		return s.Limit
	}
	return clock.Never
}

// waitsForReady reports whether the call's options, or else its service config,
// ask it to wait for a connection.
func (r *rpc) waitsForReady() bool {
	configured := r.cc.GetMethodConfig(r.method).WaitForReady
	waits := configured != nil && *configured
	for _, o := range r.opts {
		if o, ok := o.(grpc.FailFastCallOption); ok {
			waits = !o.FailFast
		}
	}
	return waits
}

// awaitReady waits until cc has a connection or is closed, or ctx ends.
func awaitReady(ctx context.Context, cc *grpc.ClientConn) {
	for state := cc.GetState(); state != connectivity.Ready && state != connectivity.Shutdown; state = cc.GetState() {
		if state == connectivity.Idle {
			cc.Connect()
		}
		if !cc.WaitForStateChange(ctx, state) {
			return
		}
	}
}
