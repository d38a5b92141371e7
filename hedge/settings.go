package hedge

import (
	"cmp"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the hedge.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled hedges every slow call, as Delay, Quantile and Max say. Default false.
	Enabled bool
	// Delay is how long a run may take before another starts. Default 0: follow Quantile.
	Delay time.Duration
	// Quantile is the share of recent calls that end before a hedge would
	// start. It applies while Delay is 0. Default 0.95.
	Quantile float64
	// Max is how many further runs one attempt may start. Default 1.
	Max int
	// Overdue says which calls are raced once they are far slower than their route has
	// been. It applies while Enabled is false. Default [Reads], for which "" stands too.
	Overdue Overdue
}

// Overdue says which overdue calls are raced.
type Overdue string

// The choices.
const (
	Reads Overdue = "reads" // those that are known to have no effect, such as HTTP's GET
	All   Overdue = "all"   // all that the code allows to be hedged
	Off   Overdue = "off"   // none
)

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings { return Settings{Quantile: 0.95, Max: 1, Overdue: Reads} }

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.AtLeast("hedge.delay", s.Delay, 0),
		check.PositiveRate("hedge.quantile", s.Quantile),
		check.AtLeast("hedge.max", s.Max, 1),
		check.OneOf("hedge.overdue", cmp.Or(s.Overdue, Reads), Reads, All, Off),
	)
}
