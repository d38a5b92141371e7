package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command/internal/balance"
	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

// ErrDrained is the rejection of a call whose endpoints are all drained.
var ErrDrained = errors.New("every endpoint is drained: change endpoints.drained")

// errKeptDrained is the rejection of a retry that Spec.KeepEndpoint ties to a drained endpoint.
var errKeptDrained = keptDrained{}

type keptDrained struct{}

func (keptDrained) Error() string {
	return "the endpoint that has had this call is drained, and no other may repeat it"
}
func (keptDrained) Is(target error) bool { return target == ErrDrained }

// Endpoint is one of several places that can serve a command's calls. Each has a
// circuit, a bulkhead and a rate limit of its own, as a partition of its name.
type Endpoint[In any] struct {
	// Name identifies it in settings, statistics, events and errors. It has no
	// commas, slashes or spaces.
	Name string
	// Rank is its preference: calls go to the lowest rank that will take them,
	// and within a rank to the least loaded endpoint.
	Rank int
	// Prepare, if set, adapts the input for one run on this endpoint, such as by
	// adding its address and credentials. It must change only a copy. Its error
	// fails the run as one that was never sent.
	Prepare func(context.Context, In) (In, error)
	// HealthCheck, if set, says whether the endpoint is back, so that no call is
	// its probe. It runs only while calls are passing the endpoint over: one at a
	// time, on a goroutine of its own, and with a context that ends after 5 s.
	HealthCheck func(context.Context) error
}

// endpoints is the state of Spec.Endpoints, in their order.
type endpoints struct {
	*balance.Set
	parts   []func() *partition.Partition // for the calls that name no partition
	drained atomic.Pointer[drainedSet]
}

// drainedSet is the endpoints that a value of endpoints.drained names.
type drainedSet struct {
	list string
	set  endpointSet
}

// newEndpoints returns nil if there are none. It makes each one's own partition
// now, unless the calls may never need it.
func newEndpoints[In any](g *group, list []Endpoint[In], partitioned bool) *endpoints {
	if len(list) == 0 {
		return nil
	}
	all := new(endpoints)
	var members []balance.Member
	for _, e := range list {
		members = append(members, balance.Member{Endpoint: g.balancer.Add(e.Name, e.Rank), Rank: e.Rank, HasCheck: e.HealthCheck != nil})
		part := sync.OnceValue(func() *partition.Partition { return g.partitions.Pin(e.Name) })
		if all.parts = append(all.parts, part); !partitioned {
			part()
		}
	}
	all.Set = balance.NewSet(members)
	all.drained.Store(new(drainedSet))
	return all
}

func (e *endpoints) undrained(s *snapshot) endpointSet {
	d := e.drained.Load()
	if d.list != s.Endpoints.Drained {
		d = &drainedSet{list: s.Endpoints.Drained}
		for i, m := range e.Members {
			if isDrained(d.list, m.Name) {
				d.set |= 1 << i
			}
		}
		e.drained.Store(d)
	}
	return e.All() &^ d.set
}

type endpointKey struct{}

// EndpointOf returns the name of the endpoint that a run is for. Call it with
// Run's context, or one derived from it; elsewhere it returns "".
func EndpointOf(ctx context.Context) string {
	name, _ := ctx.Value(endpointKey{}).(string)
	return name
}

// EndpointStats is one endpoint at one moment. Its circuit and bulkhead are
// among the partitions.
type EndpointStats struct {
	Name     string
	Rank     int
	Drained  bool          // it is named in endpoints.drained
	Doubted  bool          // its latest calls failed or are overdue, so calls pass it over
	InFlight int           // runs and open streams
	Runs     uint64        // since it was added
	Latency  time.Duration // the average of recent runs; 0 until one has succeeded
}

func validateEndpoints[In any](endpoints []Endpoint[In]) error {
	if len(endpoints) > balance.Max {
		return fmt.Errorf("Spec.Endpoints has %d endpoints: use at most %d", len(endpoints), balance.Max)
	}
	for i, e := range endpoints {
		field := fmt.Sprintf("Spec.Endpoints[%d].Name", i)
		if err := check.Name(field, e.Name); err != nil {
			return err
		}
		if strings.ContainsAny(e.Name, ",/ ") || strings.EqualFold(e.Name, "none") {
			return fmt.Errorf("%s is %q: use a name other than none, with no commas, slashes or spaces", field, e.Name)
		}
		if slices.ContainsFunc(endpoints[:i], func(other Endpoint[In]) bool { return strings.EqualFold(other.Name, e.Name) }) {
			return fmt.Errorf("%s is %q, like an earlier one: give each endpoint a name of its own", field, e.Name)
		}
	}
	return nil
}

// withRetry returns settings that switch retry on, unless the user's say
// otherwise: an attempt that may have had an effect moves to another endpoint only as a retry.
func withRetry(user func(*config.Settings)) func(*config.Settings) {
	return func(s *config.Settings) {
		s.Retry.Enabled = true
		if user != nil {
			user(s)
		}
	}
}

// isDrained reports whether the list in endpoints.drained has name.
func isDrained(list, name string) bool { return list != "" && levels.IsDrained(list, name) }

// Endpoints implements levels.Member.
func (e *entry) Endpoints() (names []string) {
	for _, at := range e.group.balancer.Stats(e.reg.clock.Now()) {
		names = append(names, at.Name)
	}
	return names
}

func (g *group) endpointStats(s *snapshot) (all []EndpointStats) {
	for _, e := range g.balancer.Stats(g.reg.clock.Now()) {
		all = append(all, EndpointStats{
			Name: e.Name, Rank: e.Rank, Drained: isDrained(s.Endpoints.Drained, e.Name),
			Doubted: e.Doubted, InFlight: e.InFlight, Runs: e.Runs, Latency: e.Latency,
		})
	}
	return all
}
