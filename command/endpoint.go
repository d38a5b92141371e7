package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/command/internal/levels"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

// maxEndpoints is how many an endpointSet holds.
const maxEndpoints = 64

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
	Drained  bool
	InFlight int           // runs and open streams
	Runs     uint64        // since it was added
	Latency  time.Duration // the average of recent runs; 0 until one has succeeded
}

func validateEndpoints[In any](endpoints []Endpoint[In]) error {
	if len(endpoints) > maxEndpoints {
		return fmt.Errorf("Spec.Endpoints has %d endpoints: use at most %d", len(endpoints), maxEndpoints)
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
// otherwise: a failed attempt can move to another endpoint only as a retry.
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
	for _, at := range e.group.balancer.Stats() {
		names = append(names, at.Name)
	}
	return names
}

func (g *group) endpointStats(s *snapshot) (all []EndpointStats) {
	for _, e := range g.balancer.Stats() {
		all = append(all, EndpointStats{
			Name: e.Name, Rank: e.Rank, Drained: isDrained(s.Endpoints.Drained, e.Name),
			InFlight: e.InFlight, Runs: e.Runs, Latency: e.Latency,
		})
	}
	return all
}
