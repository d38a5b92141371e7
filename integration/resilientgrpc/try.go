package resilientgrpc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// try is one attempt. It may overlap others and outlive its call, so all that
// gRPC writes goes here, and reaches the caller only if the attempt is the last word.
type try struct {
	opts            []grpc.CallOption
	reply           any
	header, trailer metadata.MD
	peer            *peer.Peer
	err, marked     error // as gRPC returned it, and as the command got it

	stream *clientStream
	room   [4]grpc.CallOption // spares most calls an allocation
}

func (t *try) fail(err error) error {
	if err != nil {
		t.err, t.marked = err, mark(err, t.trailer)
	}
	return t.marked
}

func (t *try) discard() {
	if t.stream != nil {
		t.stream.cancel()
	}
}

// rpc is what unary and streaming calls have in common.
type rpc struct {
	cc      *grpc.ClientConn
	method  string
	inputs  []grpc.CallOption
	outputs []grpc.CallOption // those through which gRPC writes to the caller
	room    [2]grpc.CallOption
}

func (r *rpc) init(cc *grpc.ClientConn, method string, opts []grpc.CallOption) {
	r.cc, r.method, r.inputs = cc, method, r.room[:0]
	for _, o := range opts {
		switch o.(type) {
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
			r.outputs = append(r.outputs, o)
		default:
			r.inputs = append(r.inputs, o)
		}
	}
}

func (r *rpc) target() string { return targetOf(r.cc) }

// options returns the call's options with their outputs pointed at t.
func (r *rpc) options(t *try) []grpc.CallOption {
	opts := append(append(t.room[:0], r.inputs...), grpc.Trailer(&t.trailer))
	if len(r.outputs) > 0 {
		t.peer = new(peer.Peer)
		opts = append(opts, grpc.Header(&t.header), grpc.Peer(t.peer))
	}
	return opts
}

// deliver ends the call for its caller, with the outputs of t, which may be nil.
func (r *rpc) deliver(t *try, err error) {
	if t != nil {
		for _, o := range r.outputs {
			switch o := o.(type) {
			case grpc.HeaderCallOption:
				*o.HeaderAddr = t.header
			case grpc.TrailerCallOption:
				*o.TrailerAddr = t.trailer
			case grpc.PeerCallOption:
				*o.PeerAddr = *t.peer
			}
		}
	}
	for _, o := range r.outputs {
		if o, ok := o.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}
