package resilientgrpc

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/resilient/resilient/integration/internal/adapter"
)

// Unary is a grpc.UnaryClientInterceptor. Each attempt's deadline reaches the
// server. Nothing is written to reply, or through opts, once it has returned.
func (c *ClientInterceptors) Unary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
	invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if isHealthCheck(method) {
		return invoker(ctx, method, req, reply, cc, opts...)
	}
	u := &unaryCall{invoker: invoker, reply: reply}
	u.init(&c.links, cc, method, opts)
	u.req = req
	commands, err := c.unary.commandsFor(&u.rpc)
	var last *try
	if err == nil {
		last, err = u.execute(ctx, commands)
	}
	u.deliver(last, err)
	return err
}

type unaryCall struct {
	rpc
	invoker grpc.UnaryInvoker
	reply   any

	// Each attempt decodes into a message of its own, of this type. Where there is
	// no telling how to make one, it is nil, and whoever holds turn may use reply.
	replyType protoreflect.MessageType
	turn      chan struct{}

	// first is made ahead, since on an attempt's fresh goroutine that would grow the stack.
	first try
	taken atomic.Bool
}

func (u *unaryCall) execute(ctx context.Context, commands *adapter.Commands[*unaryCall, *try]) (*try, error) {
	if u.replyType = typeOf(u.reply); u.replyType == nil {
		u.turn = make(chan struct{}, 1)
		defer func() { u.turn <- struct{}{} }()
	}
	u.prepare(&u.first)
	last, err := commands[u.repeat(commands)].Execute(ctx, u)
	if err == nil && u.replyType != nil {
		// The attempt's message is never used again, so its fields can move.
		reflect.ValueOf(u.reply).Elem().Set(reflect.ValueOf(last.reply).Elem())
	}
	return last, callError(err, last)
}

func (u *unaryCall) repeat(commands *adapter.Commands[*unaryCall, *try]) adapter.Repeat {
	if !u.idempotent {
		return adapter.Never
	}
	if !commands[adapter.Together].Settings().Hedge.Enabled || u.replyType == nil || typeOf(u.req) == nil {
		return adapter.InTurn
	}
	u.req = proto.Clone(u.req.(proto.Message)) // a loser may still be encoding it when the caller has the reply
	return adapter.Together
}

func runUnary(ctx context.Context, u *unaryCall) (*try, error) {
	adapter.GrowStack()
	t := &u.first
	if u.taken.Swap(true) {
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
	u.begin()
	u.link.awaitReconnection(ctx, u.cc, reconnectWindow)
	err := u.invoker(sendPriority(ctx), u.method, u.req, t.reply, u.cc, t.opts...)
	if err != nil {
		return t, u.judge(ctx, t, err)
	}
	u.link.answered(&t.peer)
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
	if t.reply, t.opts = u.reply, u.options(t); u.replyType != nil {
		t.reply = u.replyType.New().Interface()
	}
	return t
}

// typeOf returns the type that makes messages just like v, if there is one.
func typeOf(v any) protoreflect.MessageType {
	message, ok := v.(proto.Message)
	if !ok {
		return nil
	}
	view := message.ProtoReflect()
	if t := reflect.TypeOf(v); !view.IsValid() || t.Kind() != reflect.Pointer || t != reflect.TypeOf(view.Interface()) {
		return nil
	}
	return view.Type()
}
