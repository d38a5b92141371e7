package config

import (
	"errors"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

// Settings is everything about a command that can change while it runs. Each key is
// a field of a field: retry.max_attempts is Retry.MaxAttempts. Start from [Default].
type Settings struct {
	Timeout    timeout.Settings     // how long a call may take
	Circuit    circuit.Settings     // when to stop calling a dependency that is failing
	Bulkhead   bulkhead.Settings    // how many calls run at once
	Collapser  collapser.Settings   // how calls share a run or a batch
	Cache      cache.Settings       // how successes are remembered
	Retry      retrypolicy.Settings // when a failed call is tried again
	Fallback   fallback.Settings    // whether the fallback answers for a failed call
	Hedge      hedge.Settings       // when a further run starts beside a slow one
	RateLimit  ratelimit.Settings   // how many runs start in a second
	Chaos      chaos.Settings       // which faults are injected
	Partitions PartitionSettings    // how many partitions a group keeps
	Endpoints  EndpointSettings     // which endpoints are drained
}

// EndpointSettings are the endpoints.* keys.
type EndpointSettings struct {
	// Drained names the endpoints that get no new calls, with commas between. Default none.
	Drained string
}

// PartitionSettings are the partitions.* keys.
type PartitionSettings struct {
	// Max bounds a group's partitions. Beyond it the longest idle one is dropped,
	// with a minute's respite for one that was failing. If none is idle, new ones share one.
	// Default 1000.
	Max int
}

// Default returns the built-in settings.
func Default() Settings {
	return Settings{
		Timeout:    timeout.DefaultSettings(),
		Circuit:    circuit.DefaultSettings(),
		Bulkhead:   bulkhead.DefaultSettings(),
		Collapser:  collapser.DefaultSettings(),
		Cache:      cache.DefaultSettings(),
		Retry:      retrypolicy.DefaultSettings(),
		Fallback:   fallback.DefaultSettings(),
		Hedge:      hedge.DefaultSettings(),
		RateLimit:  ratelimit.DefaultSettings(),
		Chaos:      chaos.DefaultSettings(),
		Partitions: PartitionSettings{Max: 1000},
	}
}

// Validate names each key whose value is not allowed. No rule spans two keys,
// so any mix of valid levels is valid.
func (s Settings) Validate() error {
	return errors.Join(
		s.Timeout.Validate(), s.Circuit.Validate(), s.Bulkhead.Validate(), s.Collapser.Validate(),
		s.Cache.Validate(), s.Retry.Validate(), s.Fallback.Validate(), s.Hedge.Validate(),
		s.RateLimit.Validate(), s.Chaos.Validate(), check.AtLeast("partitions.max", s.Partitions.Max, 1),
	)
}
