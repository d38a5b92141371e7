package resilientgrpc

import (
	"context"
	"reflect"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/errs"
)

// Unary is a grpc.UnaryClientInterceptor. Each attempt's deadline reaches the
// server. Nothing is written to reply, or through opts, once it has returned.
func (c *ClientInterceptors) Unary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
	invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if isHealthCheck(method) {
		return invoker(ctx, method, req, reply, cc, opts...)
	}
	u := &unaryCall{invoker: invoker, req: req, reply: reply}
	u.init(cc, method, opts)
	m, err := c.method(cc, method)
	var last *try
	if err == nil {
		last, err = u.execute(ctx, m)
	}
	u.deliver(last, err)
	return err
}

type unaryCall struct {
	rpc
	invoker    grpc.UnaryInvoker
	req, reply any

	// Each attempt decodes into a message of its own, of this type. Where there is
	// no telling how to make one, it is nil, and whoever holds turn may use reply.
	replyType protoreflect.MessageType
	turn      chan struct{}

	// first is made ahead, since on an attempt's fresh goroutine that would grow the stack.
	first try
	taken atomic.Bool
}

func (u *unaryCall) execute(ctx context.Context, m *method) (*try, error) {
	if u.replyType = typeOf(u.reply); u.replyType == nil {
		u.turn = make(chan struct{}, 1)
		defer func() { u.turn <- struct{}{} }()
	}
	u.prepare(&u.first)
	last, err := m.commands[u.repeat(m)].Execute(ctx, u)
	if err == nil && u.replyType != nil {
		// The attempt's message is never used again, so its fields can move.
		reflect.ValueOf(u.reply).Elem().Set(reflect.ValueOf(last.reply).Elem())
	}
	return last, callError(err, last)
}

func (u *unaryCall) repeat(m *method) adapter.Repeat {
	if !m.idempotent {
		return adapter.Never
	}
	if !m.commands[adapter.Together].Settings().Hedge.Enabled || u.replyType == nil || typeOf(u.req) == nil {
		return adapter.InTurn
	}
	u.req = proto.Clone(u.req.(proto.Message)) // a loser may still be encoding it when the caller has the reply
	return adapter.Together
}

func (u *unaryCall) run(ctx context.Context) (*try, error) {
	t := &u.first
	if u.taken.Swap(true) {
		t = u.prepare(new(try))
	}
	if u.turn != nil {
		if err := u.awaitTurn(ctx); err != nil {
			return nil, err
		}
		defer func() { <-u.turn }()
	}
	return t, t.fail(u.invoker(ctx, u.method, u.req, t.reply, u.cc, t.opts...))
}

func (u *unaryCall) prepare(t *try) *try {
	if t.reply, t.opts = u.reply, u.options(t); u.replyType != nil {
		t.reply = u.replyType.New().Interface()
	}
	return t
}

func (u *unaryCall) awaitTurn(ctx context.Context) error {
	select {
	case u.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errs.Ended(ctx)
	}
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
