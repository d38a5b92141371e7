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
	"github.com/resilient/resilient/timeout"
)

const (
	// longestOutage is how long a call waits for a connection, as under the automatic limit.
	longestOutage = 30 * time.Minute
	// closingTime is how long a circuit is given to close once there is a connection.
	closingTime = 10 * time.Second
	// askEvery is the least time between two tries meanwhile.
	askEvery = 50 * time.Millisecond
)

// executeWhenReady is cmd.Execute for a call that may have grpc.WaitForReady. Such
// a call asks to outlast an outage, so a circuit that the outage has opened only
// delays it. A call that was given a shorter time limit has not asked for that.
func executeWhenReady[In call, Out any](cmd *command.Command[In, Out], in In) (Out, error) {
	r := in.common()
	out, err := cmd.Execute(r.caller, in)
	if err == nil || !refusedByCircuit(err) || !r.unconnected() || !r.waitsForReady() || limitOf(r.caller, cmd) < longestOutage {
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

// limitOf returns the longest that an attempt of cmd under ctx may take, apart from
// the deadline of ctx.
func limitOf[In, Out any](ctx context.Context, cmd *command.Command[In, Out]) time.Duration {
	s := cmd.Settings().Timeout
	limit, _ := s.LimitFor(ctx, timeout.Attempt{})
	if s.Enabled && s.Total > 0 {
		return min(limit, s.Total)
	}
	return limit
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

// awaitReady waits until cc has a connection or is closed, or ctx ends, and
// for longestOutage at most.
func awaitReady(ctx context.Context, cc *grpc.ClientConn) {
	ctx, cancel := context.WithTimeout(ctx, longestOutage)
	defer cancel()
	for state := cc.GetState(); state != connectivity.Ready && state != connectivity.Shutdown; state = cc.GetState() {
		if state == connectivity.Idle {
			cc.Connect()
		}
		if !cc.WaitForStateChange(ctx, state) {
			return
		}
	}
}
