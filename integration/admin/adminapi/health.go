package adminapi

import (
	"cmp"
	"slices"
	"time"
)

// Health is a command's state in one word. docs/dashboard.md has the rules.
type Health string

// The states.
const (
	Failing  Health = "failing"  // a quarter of the callers or more get an error
	Degraded Health = "degraded" // fewer do, or something stands between them and the trouble
	Healthy  Health = "healthy"
	Idle     Health = "idle" // no call in all of the history, and none running
)

// WorstFirst has every state.
var WorstFirst = [...]Health{Failing, Degraded, Healthy, Idle}

// IsTroubled reports whether h is Failing or Degraded.
func (h Health) IsTroubled() bool { return h == Failing || h == Degraded }

// Outcomes counts calls by how they ended.
type Outcomes struct {
	Succeeded uint64 `json:"succeeded"`
	Covered   uint64 `json:"covered"` // a fallback or a stale entry answered
	Failed    uint64 `json:"failed"`
	GaveUp    uint64 `json:"gave_up"`  // canceled by a caller who had waited in vain
	Canceled  uint64 `json:"canceled"` // canceled for the caller's own reasons
}

// Add returns the sum of o and other.
func (o Outcomes) Add(other Outcomes) Outcomes {
	return Outcomes{o.Succeeded + other.Succeeded, o.Covered + other.Covered, o.Failed + other.Failed, o.GaveUp + other.GaveUp, o.Canceled + other.Canceled}
}

// Calls returns the number of all calls.
func (o Outcomes) Calls() uint64 { return o.Succeeded + o.Covered + o.Failed + o.GaveUp + o.Canceled }

// ErrorRate returns the share of calls that the dependency did not serve.
func (o Outcomes) ErrorRate() float64 { return o.share(o.Covered + o.Failed + o.GaveUp) }

// AffectedRate returns the share of calls whose caller was left with no answer.
func (o Outcomes) AffectedRate() float64 { return o.share(o.Failed + o.GaveUp) }

func (o Outcomes) share(calls uint64) float64 { return float64(calls) / float64(max(o.Calls(), 1)) }

// Impact says what a command's trouble does to its callers.
type Impact string

// The impacts, worst first.
const (
	Affected   Impact = "affected"   // they get errors, or give up
	Covered    Impact = "covered"    // a fallback or a stale entry answers them
	Unaffected Impact = "unaffected" // they get real answers, such as after a retry
)

// Rank is 0 for the worst impact, and 2 for the mildest.
func (i Impact) Rank() int { return slices.Index([]Impact{Affected, Covered, Unaffected}, i) }

// Trouble describes why a command is failing or degraded.
type Trouble struct {
	// Since is when callers began to notice what they do now, at most one step of the
	// history too early. A short recovery does not end it.
	Since   time.Time `json:"since"`
	Callers Impact    `json:"callers"`
	// Error is the command's last error, if that belongs to this trouble.
	Error *LastError `json:"error,omitempty"`
}

// Merge returns the trouble of two processes as one. Either may be nil.
func (t *Trouble) Merge(other *Trouble) *Trouble {
	if t == nil {
		return other
	} else if other == nil {
		return t
	}
	merged := *t
	if cmp.Or(other.Callers.Rank()-t.Callers.Rank(), other.Since.Compare(t.Since)) < 0 {
		merged.Since, merged.Callers = other.Since, other.Callers
	}
	if t.Error == nil || other.Error != nil && other.Error.Time.After(t.Error.Time) {
		merged.Error = other.Error
	}
	return &merged
}

// Rank orders commands, the worst lowest: by health, then by what callers notice,
// then by how many notice it. It is coarse, so that rows keep their places while
// their figures wobble.
func (c *Command) Rank() int {
	rank := 100 * slices.Index(WorstFirst[:], c.Health)
	switch {
	case c.Trouble == nil && c.HadErrors:
		return rank - 1
	case c.Trouble == nil:
		return rank
	case c.Trouble.Callers == Affected:
		return rank - quarters(c.Outcomes.AffectedRate())
	}
	return rank + 10*c.Trouble.Callers.Rank() - quarters(c.Outcomes.ErrorRate())
}

func quarters(share float64) int { return int(share*4 + 0.5) }
