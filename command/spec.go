package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/config"
)

// Spec describes a command. Only Name and Run are required. Its functions are
// called concurrently; a panic in one fails the call with a [*PanicError].
type Spec[In, Out any] struct {
	// Name identifies the command in settings, statistics and events. Commands
	// with the same name share settings and statistics, whatever their types.
	Name string
	// Group names the dependency. Its commands share one circuit, bulkhead, rate
	// limit and retry budget, and the settings of those. Defaults to Name.
	Group string
	// Run makes the call. Its context ends when the attempt does: make a result
	// that is used afterwards under timeout.Keep.
	Run func(context.Context, In) (Out, error)
	// Fallback answers for a failed call, or declines by returning cause. It gets
	// the caller's context, and is not called once that is cancelled.
	Fallback func(ctx context.Context, in In, cause error) (Out, error)
	// Settings changes the defaults, and wins on each key it assigns. It is run
	// again when the levels below it change, so it must have no other effect.
	// A later command of the same name leaves it nil, or agrees with it.
	Settings func(*config.Settings)

	// AtMostOnce forbids any retry or hedge once Run has started, whatever the
	// settings say. A success that comes while the caller still waits is
	// returned, even late.
	AtMostOnce bool
	// Hedge consents to several runs of one call at the same time, should
	// hedge.enabled be set. Give it only if Run is safe to repeat.
	Hedge bool

	// CacheKey turns the cache on. A call with an empty key is not cached. The
	// key must cover all that the result depends on, such as who is asking.
	CacheKey func(context.Context, In) string
	// CacheTTL says for how long a result is fresh, given the cache.ttl setting as
	// usual. Zero or less means that it is not cached.
	CacheTTL func(result Out, usual time.Duration) time.Duration
	// CacheSize returns the bytes that a result holds, for cache.max_bytes. Strings
	// and byte slices need none.
	CacheSize func(Out) int
	// CacheStore holds the cached results in place of the built-in LRU.
	CacheStore cache.Store[Out]
	// CacheName begins the command's keys in CacheStore. Defaults to Name. Commands
	// that share a Name need a CacheName each, and New refuses a second without.
	CacheName string
	// CollapseKey says which calls may share a run once the collapser is on.
	// Defaults to CacheKey.
	CollapseKey func(context.Context, In) string
	// Clone gives each receiver of a cached or collapsed result its own copy.
	Clone func(Out) Out
	// Partition separates the circuit, bulkhead, rate limit, budget and keys by
	// host or tenant. Its result appears in events and errors.
	Partition func(context.Context, In) string
	// Endpoints are places that can each serve the calls. Run learns which one it
	// is for from [EndpointOf] or its Prepare. Retry starts on, and goes to another
	// endpoint at once: a call that must not be repeated needs AtMostOnce.
	Endpoints []Endpoint[In]
	// KeepEndpoint is for a call that is safe to repeat only where it went first, as
	// with an idempotency key that the endpoints do not share. Once a run may have
	// had an effect, every retry goes to its endpoint.
	KeepEndpoint bool
	// Cost is how many tokens of the rate limit each run takes. Without it, one.
	Cost func(context.Context, In) int
	// Quota names the quota that a call spends, such as its API key; "" is none.
	// When a Throttled error asks for a wait, later calls on that quota wait too,
	// or are refused without being sent. The name is never shown.
	Quota func(context.Context, In) string

	// Classify says what an error from Run means. Without it each is a Failure.
	Classify func(error) Class
	// Check refuses a result, which makes the run a failure. The result is kept
	// until the next attempt is admitted or something else answers; if neither
	// happens, it is returned beside the error.
	Check func(Out) error
	// Discard gets, once, each result that nobody receives (late, refused, or
	// lost a hedge), to close or reconcile it. Cached and collapsed results must
	// need no closing.
	Discard func(In, Out)
}

func (s *Spec[In, Out]) validate() error {
	switch {
	case s.Run == nil:
		return errors.New("Spec.Run is nil: set it to the function that makes the call")
	case s.Hedge && s.AtMostOnce:
		return errors.New("Spec.Hedge contradicts Spec.AtMostOnce: set only one")
	case s.Hedge && s.KeepEndpoint:
		return errors.New("Spec.Hedge contradicts Spec.KeepEndpoint: set only one")
	case s.CacheStore != nil && s.CacheKey == nil:
		return errors.New("Spec.CacheStore needs Spec.CacheKey: set both or neither")
	case (s.CacheTTL != nil || s.CacheSize != nil) && s.CacheKey == nil:
		return errors.New("Spec.CacheTTL and Spec.CacheSize need Spec.CacheKey: set it, or leave them out")
	case s.CacheName != "" && s.CacheStore == nil:
		return errors.New("Spec.CacheName needs Spec.CacheStore: set both, or leave CacheName out")
	}
	return validateEndpoints(s.Endpoints)
}

func (s *Spec[In, Out]) cacheName() string { return cmp.Or(s.CacheName, s.Name) }
