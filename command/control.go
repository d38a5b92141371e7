package command

import (
	"fmt"
	"strconv"

	"github.com/resilient/resilient/config"
)

// Settings returns the settings in force.
func (c *Command[In, Out]) Settings() config.Settings { return c.entry.snapshot.Load().Settings }

// Configure runs change over the settings in force, and overrides the keys that
// it changes. If another update comes between, change is run again.
func (c *Command[In, Out]) Configure(change func(*config.Settings)) error {
	return c.entry.reg.configure(c.entry, change)
}

// Enable switches a feature on. It is an error if the Spec, or for chaos the
// registry, lacks what the feature needs.
func (c *Command[In, Out]) Enable(f config.Feature) error {
	var missing string
	switch {
	case f == config.Cache && c.cache == nil:
		missing = "set Spec.CacheKey"
	case f == config.Collapser && c.collapser == nil:
		missing = "set Spec.CollapseKey or Spec.CacheKey"
	case f == config.Fallback && c.spec.Fallback == nil:
		missing = "set Spec.Fallback"
	case f == config.Hedge && !c.spec.Hedge:
		missing = "set Spec.Hedge, if Run is safe to repeat"
	case f == config.Chaos && !c.entry.reg.allowsChaos:
		missing = "make the registry with command.AllowChaos"
	default:
		return c.toggle(f, true)
	}
	return c.entry.reg.refuse(c.entry.name, fmt.Errorf("%s cannot be enabled: %s", f, missing))
}

// Disable switches a feature off. Its state is kept, except that the cache is emptied.
func (c *Command[In, Out]) Disable(f config.Feature) error { return c.toggle(f, false) }

func (c *Command[In, Out]) toggle(f config.Feature, on bool) error {
	return c.entry.reg.Set(c.entry.name, map[string]string{f.Key(): strconv.FormatBool(on)})
}

// ResetCircuit closes the group's circuits and empties their windows.
func (c *Command[In, Out]) ResetCircuit() { c.entry.group.resetCircuits() }

// Stats returns the command's statistics.
func (c *Command[In, Out]) Stats() Stats { return c.entry.stats() }
