package command

import (
	"fmt"
	"strconv"

	"github.com/resilient/resilient/config"
)

// Control is what every kind of command has besides its calls: its name, its
// settings and its statistics.
type Control struct {
	entry     *entry
	abilities abilities
}

// Name returns the command's name.
func (c *Control) Name() string { return c.entry.name }

// Settings returns the settings in force.
func (c *Control) Settings() config.Settings { return c.entry.snapshot.Load().Settings }

// Configure runs change over the settings in force, and overrides the keys that
// it changes. If another update comes between, change is run again.
func (c *Control) Configure(change func(*config.Settings)) error {
	return c.entry.reg.refuse(c.entry.name, c.entry.reg.levels.Configure(c.entry.name, change))
}

// needs has, for each feature that cannot act on settings alone, what to do about that.
var needs = []struct {
	feature config.Feature
	advice  string
}{
	{config.Cache, "set Spec.CacheKey"},
	{config.Collapser, "set Spec.CollapseKey or Spec.CacheKey"},
	{config.Fallback, "set Spec.Fallback"},
	{config.Hedge, "set Spec.Hedge, if Run is safe to repeat"},
	{config.Chaos, "make the registry with command.AllowChaos"},
	{config.Retry, "not set Spec.AtMostOnce, which allows a retry only of what was never sent"},
}

// abilities has a bit for each of needs that is met.
type abilities uint32

func (s *Spec[In, Out]) abilities(reg *Registry) (a abilities) {
	for i, met := range []bool{s.CacheKey != nil, s.CacheKey != nil || s.CollapseKey != nil, s.Fallback != nil, s.Hedge, reg.allowsChaos, !s.AtMostOnce} {
		if met {
			a |= 1 << i
		}
	}
	return a
}

func (a abilities) lacks(f config.Feature) string {
	for i, need := range needs {
		if need.feature == f && a&(1<<i) == 0 {
			return need.advice
		}
	}
	return ""
}

// Enable switches a feature on. It is an error if the Spec, or for chaos the
// registry, lacks what the feature needs.
func (c *Control) Enable(f config.Feature) error {
	if advice := c.abilities.lacks(f); advice != "" && f != config.Retry { // unsent runs can still be retried
		return c.entry.reg.refuse(c.entry.name, fmt.Errorf("%s cannot be enabled: %s", f, advice))
	}
	return c.toggle(f, true)
}

// Disable switches a feature off. Its state is kept, except that the cache is emptied.
func (c *Control) Disable(f config.Feature) error { return c.toggle(f, false) }

func (c *Control) toggle(f config.Feature, on bool) error {
	return c.entry.reg.Set(c.entry.name, map[string]string{f.Key(): strconv.FormatBool(on)})
}

// ResetCircuit closes the group's circuits and empties their windows.
func (c *Control) ResetCircuit() { c.entry.group.resetCircuits() }

// Stats returns the command's statistics.
func (c *Control) Stats() Stats { return c.entry.stats() }
