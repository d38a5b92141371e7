package adminapi

import "slices"

// Answer is the body of a 200. Valid tells it from the JSON of another server, such
// as one that answers 200 to everything, and from figures that no process can have.
type Answer interface{ Valid() bool }

// maxRate is more calls a second than any process makes.
const maxRate = 1e12

func isRate(rate float64) bool   { return rate >= 0 && rate <= maxRate }
func isShare(share float64) bool { return share >= 0 && share <= 1 }

// Valid implements [Answer].
func (s Status) Valid() bool {
	for i := range s.Commands {
		if !s.Commands[i].valid() {
			return false
		}
	}
	return !s.Time.IsZero() && len(s.Fleet.Processes)+len(s.Fleet.Unresolved) > 0 &&
		s.Summary.Health != nil && isRate(s.Summary.Rate) && isShare(s.Summary.ErrorRate) && s.Summary.History.valid()
}

func (c *Command) valid() bool {
	return c.Name != "" && slices.Contains(WorstFirst[:], c.Health) && isRate(c.Rate) && isShare(c.ErrorRate) && c.History.valid()
}

func (h *History) valid() bool {
	return h == nil || h.StepSeconds >= 1 && len(h.Succeeded) <= h.Steps && h.Steps <= 1000 &&
		len(h.Degraded) == len(h.Succeeded) && len(h.Failed) == len(h.Succeeded)
}

// Valid implements [Answer].
func (d Detail) Valid() bool { return d.Totals != nil && d.valid() }

// Valid implements [Answer].
func (s Settings) Valid() bool { return len(s.Settings) > 0 && len(s.Settings) <= 1000 }

// Valid implements [Answer].
func (f Feed) Valid() bool { return f.Events != nil }

// Valid implements [Answer].
func (c Changes) Valid() bool {
	return !c.Started.IsZero() && len(c.Changes) <= MaxChanges && !slices.ContainsFunc(c.Changes, func(c Change) bool { return c.ID == "" })
}

// Valid implements [Answer].
func (c Changed) Valid() bool { return c.Change.ID != "" }

// Valid implements [Answer].
func (j Jobs) Valid() bool { return len(j.Stores) > 0 }

// Valid implements [Answer].
func (l JobList) Valid() bool { return l.Jobs != nil }

// Valid implements [Answer].
func (j Job) Valid() bool { return j.Store != "" }

// Valid implements [Answer].
func (r BulkResult) Valid() bool { return !r.AsOf.IsZero() }
