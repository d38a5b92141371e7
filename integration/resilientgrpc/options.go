package resilientgrpc

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

// Options describe [ClientInterceptors]. None is required. The functions are
// called concurrently, and get a method's full name, such as "/acme.Users/Get".
type Options struct {
	// Name is the group of the commands, and the start of their names, as in
	// "users/acme.Users/Get". Each target is then a partition. Defaults to the
	// connection's target, less any credentials and query.
	Name string
	// Settings changes each method's defaults, as Spec.Settings does. Retry starts
	// on, and the time limit as timeout.AutoLimit. A method whose name the registry
	// already has keeps its settings and group.
	Settings func(*config.Settings)

	// ReadOnly lists the methods that change nothing, and so are safe to retry. A
	// unary call of one is raced by default once it is overdue.
	// Each is "/acme.Users/Get", or "/acme.Users/*" for a whole service.
	ReadOnly []string
	// Idempotent lists, in the same way, the methods that may change something but
	// are safe to retry, and to race if the settings ask. See [ErrOutcomeUnknown].
	Idempotent []string
	// ResendIfRefused lists, in the same way, the methods that may be sent again
	// after ResourceExhausted with pushback, since the server has then done nothing.
	ResendIfRefused []string

	// Classify replaces the package's [Classify], which it may call.
	Classify func(error) command.Class
	// Partition names the partition of a call, in place of the target. It gets the
	// target less any credentials and query. Its result appears in events and errors.
	Partition func(ctx context.Context, target, method string) string
	// Quota names the quota that a call spends, such as its API key; "" is none.
	// After pushback, later calls on that quota wait too, or are refused without
	// being sent. Throttling with no pushback teaches a pace for the quota, or with
	// none for the connection, method and credential. For a stream, req is nil.
	Quota func(ctx context.Context, method string, req any) string
	// Cost is how many tokens of the rate limit each attempt takes. Without it,
	// one. For a stream, req is nil.
	Cost func(ctx context.Context, method string, req any) int
	// Fallback answers for a unary call that has failed. It fills in reply, which
	// has the type of the caller's, and returns nil; or it declines by returning
	// cause, which is a gRPC status. It is not called for an Answer, or for a caller
	// that has cancelled.
	Fallback func(ctx context.Context, method string, req, reply any, cause error) error
}

var methodPattern = regexp.MustCompile(`^/[^/*\s]+/(\*|[^/*\s]+)$`)

// checked returns a copy of o that shares no list with it, and has the defaults.
func (o Options) checked() (Options, error) {
	for _, list := range []struct {
		field    string
		patterns *[]string
	}{{"ReadOnly", &o.ReadOnly}, {"Idempotent", &o.Idempotent}, {"ResendIfRefused", &o.ResendIfRefused}} {
		*list.patterns = slices.Clone(*list.patterns)
		for _, pattern := range *list.patterns {
			if !methodPattern.MatchString(pattern) {
				return o, fmt.Errorf(`the list Options.%s has %q: use "/package.Service/Method" or "/package.Service/*"`, list.field, pattern)
			}
		}
	}
	if o.Classify == nil {
		o.Classify = Classify
	}
	return o, nil
}

// safety says when a method's calls may be sent again.
type safety struct {
	readOnly, idempotent, resendIfRefused bool
}

func (o *Options) safetyOf(method string) safety {
	method = fullName(method)
	s := declaredSafety(method)
	s.readOnly = s.readOnly || listed(o.ReadOnly, method)
	s.idempotent = s.idempotent || s.readOnly || listed(o.Idempotent, method)
	s.resendIfRefused = listed(o.ResendIfRefused, method)
	return s
}
