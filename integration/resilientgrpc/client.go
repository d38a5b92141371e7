package resilientgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/internal/adapter"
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
	other   func() (*commands, error)
}

type commands = adapter.Commands[runner, *try]

type methodKey struct{ target, method string }

// method is one method of one dependency.
type method struct {
	commands   *commands
	idempotent bool
}

// runner is a call, unary or streaming, as its command sees it.
type runner interface {
	run(context.Context) (*try, error)
	target() string
}

var methodPattern = regexp.MustCompile(`^/[^/*\s]+/(\*|[^/*\s]+)$`)

// NewClientInterceptors returns interceptors that add a command to reg for each
// method, when it is first called. After the first 1,000, and where a name would
// be too long, methods share the command Name + "/other", or "grpc/other".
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
	group := cmp.Or(o.Name, unnamed)
	c.other = sync.OnceValues(func() (*commands, error) { return c.newCommands(group+"/other", group, true) })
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
	if errors.Is(err, adapter.ErrTooMany) {
		m, err = c.otherMethod(name)
	}
	if err != nil {
		return nil, &statusError{status.New(codes.Internal, "resilientgrpc: "+err.Error()), err}
	}
	return m, nil
}

func (c *ClientInterceptors) newMethod(key methodKey) (*method, error) {
	group := cmp.Or(c.options.Name, public(key.target), unnamed)
	name := group + fullName(key.method)
	if adapter.Validate(c.reg, name, nil) != nil { // such as with a target that lists many addresses
		return c.otherMethod(key.method)
	}
	cmds, err := c.newCommands(name, group, c.options.Name != "")
	return &method{cmds, c.idempotent(key.method)}, err
}

// otherMethod serves a method that cannot have a command of its own.
func (c *ClientInterceptors) otherMethod(name string) (*method, error) {
	cmds, err := c.other()
	return &method{cmds, c.idempotent(name)}, err
}

func (c *ClientInterceptors) idempotent(method string) bool {
	full := fullName(method)
	return listed(c.options.Idempotent, full) || declaredIdempotent(full)
}

func (c *ClientInterceptors) newCommands(name, group string, byTarget bool) (*commands, error) {
	spec := command.Spec[runner, *try]{
		Name:     name,
		Group:    group,
		Settings: c.options.Settings,
		Run: func(ctx context.Context, r runner) (*try, error) {
			adapter.GrowStack()
			return r.run(ctx)
		},
		Classify: c.options.Classify,
		Discard:  func(_ runner, t *try) { t.discard() },
	}
	if byTarget {
		spec.Partition = func(_ context.Context, r runner) string { return public(r.target()) }
	}
	if c.reg.Has(name) {
		spec.Settings, spec.Group = nil, ""
	}
	return adapter.NewCommands(c.reg, spec)
}
