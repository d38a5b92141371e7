package resilientgrpc

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/adapter"
)

// Options describe [ClientInterceptors]. None is required.
type Options struct {
	// Name is the group of the commands, and the start of their names, as in
	// "users/acme.Users/Get". Each target is then a partition. Defaults to the
	// connection's target, less any credentials and query.
	Name string
	// Settings changes each method's defaults, as Spec.Settings does. Retry starts
	// on. A method whose name the registry already has keeps its settings and group.
	Settings func(*config.Settings)
	// Idempotent lists the methods that are safe to retry and hedge, each as
	// "/acme.Users/Get", or as "/acme.Users/*" for a whole service.
	Idempotent []string
	// Classify replaces the package's [Classify], which it may call.
	Classify func(error) command.Class
}

// ClientInterceptors protect the callers of any number of connections. They are
// safe for concurrent use.
type ClientInterceptors struct {
	reg     *command.Registry
	options Options
	methods adapter.Lazy[methodKey, method]
}

type methodKey struct{ target, method string }

// method is one method of one dependency.
type method struct {
	commands   *adapter.Commands[runner, *try]
	idempotent bool
}

// runner is a call, unary or streaming, as its command sees it.
type runner interface {
	run(context.Context) (*try, error)
	target() string
}

var methodPattern = regexp.MustCompile(`^/[^/*\s]+/(\*|[^/*\s]+)$`)

// NewClientInterceptors returns interceptors that add a command to reg for each
// method, when it is first called.
func NewClientInterceptors(reg *command.Registry, o Options) (*ClientInterceptors, error) {
	if err := adapter.Validate(reg, cmp.Or(o.Name, unnamed), o.Settings); err != nil {
		return nil, fmt.Errorf("resilientgrpc: %w", err)
	}
	for _, name := range o.Idempotent {
		if !methodPattern.MatchString(name) {
			return nil, fmt.Errorf(`resilientgrpc: Options.Idempotent has %q: use "/package.Service/Method" or "/package.Service/*"`, name)
		}
	}
	if o.Idempotent = slices.Clone(o.Idempotent); o.Classify == nil {
		o.Classify = Classify
	}
	c := &ClientInterceptors{reg: reg, options: o}
	c.methods.Make = c.newMethod
	return c, nil
}

// DialOptions returns the options that add both interceptors to a connection.
func (c *ClientInterceptors) DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(c.Unary), grpc.WithChainStreamInterceptor(c.Stream)}
}

func (c *ClientInterceptors) method(cc *grpc.ClientConn, name string) (*method, error) {
	key := methodKey{method: name}
	if c.options.Name == "" {
		key.target = targetOf(cc)
	}
	m, err := c.methods.Get(key)
	if err != nil {
		return nil, &statusError{status.New(codes.Internal, "resilientgrpc: "+err.Error()), err}
	}
	return m, nil
}

func (c *ClientInterceptors) newMethod(key methodKey) (*method, error) {
	group, full := cmp.Or(c.options.Name, public(key.target), unnamed), "/"+strings.TrimPrefix(key.method, "/")
	spec := command.Spec[runner, *try]{
		Name:     group + full,
		Group:    group,
		Settings: c.options.Settings,
		Run: func(ctx context.Context, r runner) (*try, error) {
			adapter.GrowStack()
			return r.run(ctx)
		},
		Classify: c.options.Classify,
		Discard:  func(_ runner, t *try) { t.discard() },
	}
	if c.options.Name != "" {
		spec.Partition = func(_ context.Context, r runner) string { return public(r.target()) }
	}
	if adapter.Exists(c.reg, spec.Name) {
		spec.Settings, spec.Group = nil, ""
	}
	cmds, err := adapter.NewCommands(c.reg, spec)
	return &method{commands: cmds, idempotent: listed(c.options.Idempotent, full) || declaredIdempotent(full)}, err
}
