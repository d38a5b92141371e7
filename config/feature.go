package config

import (
	"strings"

	"github.com/resilient/resilient/internal/check"
)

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

const switchSuffix = ".enabled"

// Key returns the name of the key that switches f on and off.
func (f Feature) Key() string { return string(f) + switchSuffix }

// Features returns every feature, in the order of [Keys].
func Features() (features []Feature) {
	for _, name := range keyNames {
		if feature, ok := strings.CutSuffix(name, switchSuffix); ok {
			features = append(features, Feature(feature))
		}
	}
	return features
}

// ParseFeature reads a feature's name as people type it.
func ParseFeature(text string) (Feature, error) {
	feature := Feature(check.Fold(text))
	return feature, check.OneOf("feature", feature, Features()...)
}
