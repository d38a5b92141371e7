package resilientgrpc

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/resilient/resilient/integration/internal/adapter"
)

// try is one attempt. It may overlap others and outlive its call, so all that
// gRPC writes goes here, and reaches the caller only if the attempt is the last word.
type try struct {
	wire            wire
	reply           any
	header, trailer metadata.MD
	peer            peer.Peer
	opened          bool  // it is a stream that has had a connection
	err, marked     error // as the caller would get it, and as the command got it

	room [3]grpc.CallOption // spares most calls an allocation
}

// rpc is what unary and streaming calls have in common.
type rpc struct {
	caller context.Context
	cc     *grpc.ClientConn
	link   *link
	method string
	route  uint64
	req    any               // nil for a stream
	opts   []grpc.CallOption // as the caller gave them
	room   [1]grpc.CallOption

	// latest is the latest attempt, if that failed by itself and was not stopped.
	latest atomic.Pointer[try]
	// lost is the latest attempt that failed but may have taken effect.
	lost    atomic.Pointer[try]
	effects adapter.Effects
	safety
	hasOutputs bool // gRPC writes to the caller through some of opts
}

func (r *rpc) common() *rpc { return r }

func (r *rpc) init(ctx context.Context, links *links, cc *grpc.ClientConn, method string, opts []grpc.CallOption) {
	r.caller, r.cc, r.link, r.method = ctx, cc, links.of(cc), method
	r.opts = append(r.room[:0], opts...) // an attempt may outlive the caller's slice
	for _, o := range opts {
		r.hasOutputs = r.hasOutputs || isOutput(o)
	}
}

func isOutput(o grpc.CallOption) bool {
	switch o.(type) {
	case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		return true
	}
	return false
}

// options returns the call's options with their outputs pointed at t.
func (r *rpc) options(t *try) []grpc.CallOption {
	opts := t.room[:0]
	for _, o := range r.opts {
		if !r.hasOutputs || !isOutput(o) {
			opts = append(opts, o)
		}
	}
	opts = append(opts, grpc.Trailer(&t.trailer), grpc.Peer(&t.peer))
	if r.hasOutputs {
		opts = append(opts, grpc.Header(&t.header))
	}
	return opts
}

// begin notes that attempt t starts under ctx, and returns the context to send it with.
func (r *rpc) begin(ctx context.Context, t *try) context.Context {
	r.effects.Begin()
	if r.latest.Load() != nil {
		r.latest.Store(nil)
	}
	r.link.replaceSilent(r.cc)
	t.wire.Context, t.wire.link = sendPriority(ctx), r.link
	return &t.wire
}

// culprit returns the attempt whose status stands for err, the error of a call
// under ctx. It is nil if a layer or the caller had the last word.
func (r *rpc) culprit(ctx context.Context, err error) *try {
	t := r.latest.Load()
	if t == nil || ended(ctx) || !errors.Is(err, t.err) {
		return nil
	}
	return t
}

// deliver ends the call for its caller, with the outputs of t, which may be nil.
func (r *rpc) deliver(t *try, err error) {
	if !r.hasOutputs {
		return
	}
	if t != nil {
		for _, o := range r.opts {
			switch o := o.(type) {
			case grpc.HeaderCallOption:
				*o.HeaderAddr = t.header
			case grpc.TrailerCallOption:
				*o.TrailerAddr = t.trailer
			case grpc.PeerCallOption:
				*o.PeerAddr = t.peer
			}
		}
	}
	for _, o := range r.opts {
		if o, ok := o.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}
