package command

import (
	"fmt"
	"strconv"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/setting"
)

// Settings returns the settings in force.
func (c *Command[In, Out]) Settings() config.Settings { return c.entry.snapshot.Load().Settings }

// Configure runs change over the settings in force, and overrides the keys that
// it changes. If another update comes between, change is run again.
func (c *Command[In, Out]) Configure(change func(*config.Settings)) error {
	return c.entry.reg.configure(c.entry, change)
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

func (c *Command[In, Out]) abilities() (a abilities) {
	for i, met := range []bool{c.cache != nil, c.flights != nil, c.spec.Fallback != nil, c.spec.Hedge, c.entry.reg.allowsChaos, !c.spec.AtMostOnce} {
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
func (c *Command[In, Out]) Enable(f config.Feature) error {
	if advice := c.abilities().lacks(f); advice != "" && f != config.Retry { // unsent runs can still be retried
		return c.entry.reg.refuse(c.entry.name, fmt.Errorf("%s cannot be enabled: %s", f, advice))
	}
	return c.toggle(f, true)
}

// Disable switches a feature off. Its state is kept, except that the cache is emptied.
func (c *Command[In, Out]) Disable(f config.Feature) error { return c.toggle(f, false) }

func (c *Command[In, Out]) toggle(f config.Feature, on bool) error {
	return c.entry.reg.Set(c.entry.name, map[string]string{setting.Switch(f): strconv.FormatBool(on)})
}

// ResetCircuit closes the group's circuits and empties their windows.
func (c *Command[In, Out]) ResetCircuit() { c.entry.group.resetCircuits() }

// Stats returns the command's statistics.
func (c *Command[In, Out]) Stats() Stats { return c.entry.stats() }
