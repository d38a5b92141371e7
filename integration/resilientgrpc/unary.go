package resilientgrpc

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/resilient/resilient/integration/internal/adapter"
)

// Unary is a grpc.UnaryClientInterceptor. Each attempt's deadline reaches the
// server. Nothing is written to reply, or through opts, once it has returned.
// Those get the values of the attempt that had the last word, and grpc.OnFinish runs once.
func (c *ClientInterceptors) Unary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
	invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if isHealthCheck(method) {
		return invoker(ctx, method, req, reply, cc, opts...)
	}
	u := &unaryCall{invoker: invoker, reply: reply}
	u.init(ctx, &c.links, cc, method, opts)
	u.req = req
	m, err := c.unary.methodOf(&u.rpc)
	var last *try
	if err == nil {
		last, err = u.execute(m)
	}
	u.deliver(last, err)
	return err
}

type unaryCall struct {
	rpc
	invoker grpc.UnaryInvoker
	reply   any

	// Each attempt decodes into a message of its own. Where there is no telling
	// how to make one, replies is nil, and whoever holds turn may use reply.
	replies *maker
	turn    chan struct{}

	// first is part of the call, which spares most calls an allocation.
	first try
	taken atomic.Bool
	runs  runs
}

func (u *unaryCall) execute(m *method[*unaryCall, *try]) (*try, error) {
	u.replies = m.replies.of(u.reply)
	if u.replies == nil {
		u.turn = make(chan struct{}, 1)
		defer func() { u.turn <- struct{}{} }()
	}
	u.prepare(&u.first)
	defer u.runs.end()
	last, err := executeWhenReady(m.commands[u.repeat()], u)
	if err == nil && u.replies != nil {
		// The attempt's message is never used again, so its fields can move.
		reflect.ValueOf(u.reply).Elem().Set(reflect.ValueOf(last.reply).Elem())
	}
	return last, callError(err, last)
}

func (u *unaryCall) repeat() adapter.Repeat {
	_, shareable := u.req.(proto.Message) // two runs may encode it at once
	switch {
	case !u.idempotent:
		return adapter.Never
	case !shareable || u.replies == nil:
		return adapter.InTurn
	}
	return adapter.Together
}

// NeedsDeepStack tells the command that an attempt goes deep into grpc-go.
func (*unaryCall) NeedsDeepStack() {}

func runUnary(ctx context.Context, u *unaryCall) (*try, error) {
	others, ok := u.runs.enter()
	if !ok {
		return nil, context.Canceled
	}
	defer u.runs.leave()
	if others >= 2 {
		u.first.wire.raced()
	}
	t := &u.first
	taken := u.taken.Swap(true)
	if taken {
		t = u.prepare(new(try))
	}
	if u.turn != nil {
		select {
		case u.turn <- struct{}{}:
			defer func() { <-u.turn }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	sending := u.begin(ctx, t)
	if u.link.down() {
		u.link.awaitReconnection(ctx, u.cc, reconnectWindow)
	}
	err := u.invoker(sending, u.method, u.req, t.reply, u.cc, u.options(t)...)
	if err != nil {
		return t, u.judge(ctx, t, err)
	}
	t.wire.answered()
	return t, nil
}

// fallback lets the user's fallback fill in a reply, as an attempt would.
func (c *ClientInterceptors) fallback(ctx context.Context, u *unaryCall, cause error) (*try, error) {
	if u.turn != nil {
		u.turn <- struct{}{}
		defer func() { <-u.turn }()
	}
	t, shown := u.prepare(new(try)), callError(cause, u.culprit(ctx, cause))
	err := c.options.Fallback(ctx, u.method, u.req, t.reply, shown)
	if errors.Is(shown, err) {
		return nil, cause
	}
	return t, err
}

func (u *unaryCall) prepare(t *try) *try {
	t.reply = u.reply
	if u.replies != nil {
		t.reply = u.replies.make()
	}
	return t
}
