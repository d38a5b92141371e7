package command

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/internal/witness"
)

// Command is a call to a dependency, with its protections. Its settings and
// statistics are among the methods of [Control].
type Command[In, Out any] struct {
	Control

	spec       Spec[In, Out]
	alwaysWait bool               // Run writes to its caller's variables
	serves     bool               // Run is a server's handler, whose panics go on
	streams    bool               // Run may open a stream
	hasKeys    bool               // the Spec has something to say of each call
	whole      func(In, Out) bool // of a batch: every key has a result that is no error
	adapted    bool               // In is a request.Request
	reach      reach              // of a run that has started
	endpoints  *endpoints         // nil if the Spec has none
	timers     stream.Timers
	opens      sync.Pool // of *openStream
	runner     attempt.Runner[task[In, Out]]

	// The cache and collapser belong to this value, which the registry does not
	// know of, so they catch up with the settings as calls pass.
	cache     *cache.Cache[Out]
	flights   *collapser.Collapser[sharedOutcome[Out]]
	keyPrefix string
	applied   atomic.Pointer[snapshot]
	applying  sync.Mutex
}

// clientDefaults are built in for the HTTP and gRPC clients, whose calls may rightly take any time.
var clientDefaults = Must(config.Values{}.With("timeout.limit", "auto"))

// New adds a command to reg. Its error names the field at fault; reg is then unchanged.
func New[In, Out any](reg *Registry, spec Spec[In, Out]) (*Command[In, Out], error) {
	if err := errors.Join(check.Name("Spec.Name", spec.Name), spec.validate()); err != nil {
		return nil, fmt.Errorf("command %.64q: %w", spec.Name, err)
	}
	if len(spec.Endpoints) > 0 && (spec.Settings != nil || reg == nil || !reg.Has(spec.Name)) {
		spec.Settings = withRetry(spec.Settings)
	}
	usesStore := spec.CacheStore != nil && reg != nil
	if usesStore {
		_, taken := reg.cacheNames.LoadOrStore(spec.cacheName(), nil)
		if taken {
			return nil, fmt.Errorf("command %q: another command keeps its results in a CacheStore under the name %q, "+
				"so each could get the other's: give this one a Spec.CacheName of its own", spec.Name, spec.cacheName())
		}
	}
	declared := levels.Declaration{Name: spec.Name, Group: spec.Group, Settings: spec.Settings}
	if _, isClient := any(*new(In)).(request.Request); isClient {
		declared.BuiltIn = clientDefaults
	}
	e, err := reg.register(declared)
	if err != nil {
		if usesStore {
			reg.cacheNames.Delete(spec.cacheName())
		}
		return nil, err
	}
	return newCommand(e, spec), nil
}

// Must returns c, or panics if err is not nil: Must(New(...)).
func Must[C any](c C, err error) C {
	if err != nil {
		panic(err)
	}
	return c
}

func newCommand[In, Out any](e *entry, spec Spec[In, Out]) *Command[In, Out] {
	c := &Command[In, Out]{Control: Control{e, spec.abilities(e.reg)}, spec: spec}
	_, c.serves = any(*new(In)).(attempt.Inbound)
	_, c.streams = any(*new(Out)).(stream.Result)
	_, c.adapted = any(*new(In)).(request.Request)
	c.alwaysWait, c.reach = c.serves, sent
	if spec.AtMostOnce {
		c.reach = final
	}
	c.spec.Endpoints = slices.Clone(spec.Endpoints)
	c.endpoints = newEndpoints(e.group, spec.Endpoints, spec.Partition != nil)
	_, c.runner.Deep = any(*new(In)).(attempt.Deep)
	c.runner.Clock = e.reg.clock
	c.runner.Work = (*task[In, Out]).work
	c.runner.Late = (*task[In, Out]).late

	s := e.snapshot.Load() // valid, so the layers accept it
	c.applied.Store(s)
	if spec.CacheKey != nil {
		if spec.CacheStore != nil {
			c.keyPrefix = url.PathEscape(spec.cacheName()) + "/"
		}
		c.cache = Must(cache.New(cache.DefaultSettings(), cache.Options[Out]{
			Name: c.keyPrefix, TTL: spec.CacheTTL, Size: spec.CacheSize, Store: spec.CacheStore,
			OnStoreError: func(ctx context.Context, err error) {
				origin{entry: e}.tell(ctx, events.CacheStoreFailed, 0, err)
			},
		}))
		_ = c.cache.Configure(s.Cache) // New would refuse settings that do nothing yet
	}
	if spec.CacheKey != nil || spec.CollapseKey != nil {
		c.flights = new(collapser.Collapser[sharedOutcome[Out]])
		_ = c.flights.Configure(s.Collapser)
	}
	c.hasKeys = c.adapted || c.flights != nil || spec.Partition != nil || spec.Cost != nil || spec.Quota != nil
	e.abilities.Or(uint32(c.abilities))
	return c
}

// Execute makes the call. If no layer stepped in, it returns what Run returned.
func (c *Command[In, Out]) Execute(ctx context.Context, in In) (Out, error) {
	var a answer[Out]
	c.execute(ctx, in, witness.Enter(ctx), &a)
	return a.value, a.err
}

// ExecuteResult is Execute with the story of the answer.
func (c *Command[In, Out]) ExecuteResult(ctx context.Context, in In) Result[Out] {
	var a answer[Out]
	c.execute(ctx, in, witness.Enter(ctx), &a)
	return a.result()
}

// ExecuteAsync is ExecuteResult on a new goroutine. The channel is buffered, so
// nobody has to read it.
func (c *Command[In, Out]) ExecuteAsync(ctx context.Context, in In) <-chan Result[Out] {
	result, w := make(chan Result[Out], 1), witness.Enter(ctx)
	go func() {
		attempt.GrowStack()
		var a answer[Out]
		defer func() { result <- a.result() }()
		c.execute(ctx, in, w, &a)
	}()
	return result
}

// Attempt returns the number of the attempt that ctx belongs to, starting at 1.
// Call it with Run's context, or one derived from it; elsewhere it returns 0.
// The runs of a hedged attempt share one number.
func Attempt(ctx context.Context) int { return attempt.Number(ctx) }

// isWhole reports whether a success may be cached, and shared with later calls.
func (c *Command[In, Out]) isWhole(in In, value Out) bool {
	return c.whole == nil || c.whole(in, value)
}

// Result is the answer to a call, and where it came from.
type Result[Out any] struct {
	Value Out
	Err   error
	// Cause is the failure that a stale entry or the fallback answered for, or
	// tried to.
	Cause error
	// Attempts is the number of runs that this call started.
	Attempts int
	// Age is the age of a cached or stale value.
	Age    time.Duration
	Source Source
}

// Source is where an answer came from.
type Source uint8

// The sources.
const (
	FromRun       Source = iota // this call's own run, or its lack of one
	FromCache                   // a fresh entry
	FromCollapser               // another call's run
	FromStale                   // an expired entry
	FromFallback                // the fallback
)

func (s Source) String() string {
	names := [...]string{"run", "cache", "collapser", "stale", "fallback"}
	if int(s) >= len(names) {
		return fmt.Sprintf("Source(%d)", s)
	}
	return names[s]
}
