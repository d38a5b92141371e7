package config

import "github.com/resilient/resilient/internal/setting"

// Settings is everything about a command that can change while it runs. It is a
// struct with one field for each layer, whose type is the Settings of that
// layer's package: Timeout is a timeout.Settings, and Retry a
// retrypolicy.Settings. Its Validate method names each value that is not allowed.
type Settings = setting.Settings

// PartitionSettings is the type of Settings.Partitions.
type PartitionSettings = setting.PartitionSettings

// EndpointSettings is the type of Settings.Endpoints.
type EndpointSettings = setting.EndpointSettings

// Default returns the built-in settings.
func Default() Settings { return setting.Default() }

// Values is some keys, each with a valid value. It is immutable, and the zero
// value is empty. Len counts the keys, All yields them as text, and ApplyTo
// assigns them in a [Settings].
type Values = setting.Values

// ParseValues reads keys and values as people type them. Its error names each
// one that is unknown, not allowed, or given twice in different spellings.
func ParseValues(text map[string]string) (Values, error) { return setting.Parse(text) }

// Feature is a layer that can be switched on and off.
type Feature string

// The features.
const (
	Timeout   Feature = "timeout"
	Circuit   Feature = "circuit"
	Bulkhead  Feature = "bulkhead"
	Collapser Feature = "collapser"
	Cache     Feature = "cache"
	Retry     Feature = "retry"
	Fallback  Feature = "fallback"
	Hedge     Feature = "hedge"
	RateLimit Feature = "ratelimit"
	Chaos     Feature = "chaos"
)
