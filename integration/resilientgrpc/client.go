package resilientgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
)

// ClientInterceptors protect the callers of any number of connections. They are
// safe for concurrent use.
type ClientInterceptors struct {
	reg     *command.Registry
	options Options
	unary   methods[*unaryCall, *try]
	streams methods[*clientStream, *streamTry]
	links   links
}

// NewClientInterceptors returns interceptors that add a command to reg for each
// method, when it is first called. After the first 1,000 unary or 1,000 streaming
// methods, and where a name would be too long, methods share the command
// Name + "/other", or "grpc/other".
func NewClientInterceptors(reg *command.Registry, o Options) (*ClientInterceptors, error) {
	o, err := o.checked()
	err = cmp.Or(adapter.Validate(reg, cmp.Or(o.Name, unnamed), o.Settings), err)
	if err != nil {
		return nil, fmt.Errorf("resilientgrpc: %w", err)
	}
	c := &ClientInterceptors{reg: reg, options: o}
	unary := command.Spec[*unaryCall, *try]{Run: runUnary}
	if o.Fallback != nil {
		unary.Fallback = c.fallback
	}
	c.unary.init(c, unary)
	c.streams.init(c, command.Spec[*clientStream, *streamTry]{Run: runStream})
	return c, nil
}

// DialOptions returns the options that add both interceptors to a connection,
// and let them replace a network connection that has gone silent.
//
// That is done through the target's resolver. It works for the "dns" and
// "passthrough" schemes, and for the resolvers given here, which you would
// otherwise give to grpc.WithResolvers. The options include call credentials that
// add nothing, and only note where each attempt is sent.
func (c *ClientInterceptors) DialOptions(resolvers ...resolver.Builder) []grpc.DialOption {
	var wrapped []resolver.Builder
	for _, b := range append(slices.Clip(resolvers), resolver.Get("dns"), resolver.Get("passthrough")) {
		if b != nil {
			wrapped = append(wrapped, c.links.redialers.wrap(b))
		}
	}
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(c.Unary), grpc.WithChainStreamInterceptor(c.Stream),
		grpc.WithResolvers(wrapped...), grpc.WithPerRPCCredentials(sendWatcher{}),
	}
}

// call is a unary or streaming call, as its command sees it.
type call interface{ common() *rpc }

// methods has the commands for one kind of call, unary or streaming.
type methods[In call, Out any] struct {
	client *ClientInterceptors
	spec   command.Spec[In, Out] // with no name yet
	known  adapter.Lazy[methodKey, method[In, Out]]
	other  func() (*adapter.Commands[In, Out], error)
}

type methodKey struct{ target, method string }

// method is one method of one dependency.
type method[In, Out any] struct {
	commands *adapter.Commands[In, Out]
	replies  makers
	route    uint64
	safety
}

func (ms *methods[In, Out]) init(c *ClientInterceptors, spec command.Spec[In, Out]) {
	o := &c.options
	spec.Settings, spec.Classify = o.Settings, o.Classify
	if o.Quota != nil {
		spec.Quota = func(ctx context.Context, in In) string { return o.Quota(ctx, in.common().method, in.common().req) }
	}
	if o.Cost != nil {
		spec.Cost = func(ctx context.Context, in In) int { return o.Cost(ctx, in.common().method, in.common().req) }
	}
	if o.Partition != nil {
		spec.Partition = func(ctx context.Context, in In) string {
			return o.Partition(ctx, in.common().link.target, in.common().method)
		}
	}
	ms.client, ms.spec, ms.known.Make = c, spec, ms.newMethod
	group := cmp.Or(o.Name, unnamed)
	ms.other = sync.OnceValues(func() (*adapter.Commands[In, Out], error) { return ms.newCommands(group+"/other", group, true) })
}

// methodOf returns r's method, and gives r the method's route and safety.
func (ms *methods[In, Out]) methodOf(r *rpc) (*method[In, Out], error) {
	key := methodKey{method: r.method}
	if ms.client.options.Name == "" {
		key.target = r.link.target
	}
	m, err := ms.known.Get(key)
	if errors.Is(err, adapter.ErrTooMany) {
		m, err = ms.otherMethod(r.method)
	}
	if err != nil {
		return nil, &statusError{status.New(codes.Internal, "resilientgrpc: "+err.Error()), err}
	}
	r.route, r.safety = m.route, m.safety
	return m, nil
}

func (ms *methods[In, Out]) newMethod(key methodKey) (*method[In, Out], error) {
	o := &ms.client.options
	group := cmp.Or(o.Name, key.target, unnamed)
	name := group + fullName(key.method)
	if adapter.Validate(ms.client.reg, name, nil) != nil { // such as with a target that lists many addresses
		return ms.otherMethod(key.method)
	}
	cmds, err := ms.newCommands(name, group, o.Name != "")
	return &method[In, Out]{commands: cmds, route: maphash.String(seed, key.method), safety: o.safetyOf(key.method)}, err
}

// otherMethod serves a method that cannot have a command of its own.
func (ms *methods[In, Out]) otherMethod(name string) (*method[In, Out], error) {
	cmds, err := ms.other()
	return &method[In, Out]{commands: cmds, route: maphash.String(seed, name), safety: ms.client.options.safetyOf(name)}, err
}

func (ms *methods[In, Out]) newCommands(name, group string, byTarget bool) (*adapter.Commands[In, Out], error) {
	spec := ms.spec
	spec.Name, spec.Group = name, group
	if byTarget && spec.Partition == nil {
		spec.Partition = func(_ context.Context, in In) string { return in.common().link.target }
	}
	if ms.client.reg.Has(name) {
		spec.Settings, spec.Group = nil, ""
	}
	return adapter.NewCommands(ms.client.reg, spec)
}
