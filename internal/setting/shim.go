// Package setting is a temporary shim for package config.
package setting

import (
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

type Key = config.Key

const TypeSwitch = config.TypeSwitch

var (
	Keys      = config.Keys
	Lookup    = config.LookupKey
	Parse     = config.ParseValues
	Join      = config.JoinValues
	Changed   = config.Changed
	Assigned  = config.Assigned
	With      = config.Values.With
	Without   = config.Values.Without
	Shared    = config.Values.Shared
	Own       = config.Values.Own
	Merge     = config.Values.Merge
	Conflicts = config.Values.Conflicts
)

func Switch[F ~string](f F) string { return config.Feature(f).Key() }

func Features() []string { return check.Strings(config.Features()) }

func ParseFeature(text string) (string, error) {
	f, err := config.ParseFeature(text)
	return string(f), err
}
