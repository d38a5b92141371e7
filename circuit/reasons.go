package circuit

import (
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/human"
)

// These say why a circuit acted, in words for an operator. They never quote a
// call's error, because every caller that is refused reads them.

const (
	probingReason   = "half-open: the next calls test whether the dependency is back"
	reopenedReason  = "opened again: a test call failed"
	forcedReason    = "forced open by circuit.mode"
	resetReason     = "closed by a reset"
	forgottenReason = "closed: no call has come for 5 minutes"
)

func streakReason(failures int) string {
	return "opened after " + human.Count(failures, "failure") + " in a row"
}

func runReason(failures int, h *history) string {
	if !h.known {
		return streakReason(failures) + "; no call has succeeded yet"
	}
	return streakReason(failures) + " over " + human.Duration(h.run.lasted)
}

func failuresReason(sum counts, r *rules) string {
	return fmt.Sprintf("opened after %d of %d calls failed; circuit.failure_rate is %s", sum[failures], sum[calls], human.Percent(r.FailureRate))
}

func slowReason(sum counts, r *rules) string {
	return fmt.Sprintf("opened after %d of %d calls took over %s; circuit.slow_rate is %s",
		sum[slowCalls], sum[calls], human.Duration(r.SlowCall), human.Percent(r.SlowRate))
}

// timeoutClause follows a reason whose latest failure was a timeout. took may be less
// than the limit, of which the call may have spent a part in waiting.
func timeoutClause(took time.Duration) string {
	return "; the latest had run for " + human.Duration(took) + " when its time was up, so raise timeout.limit if the dependency is only slow"
}

func closedReason(after time.Duration) string {
	return "closed after " + human.Duration(after) + ": the dependency answers again"
}
