package breaker

import (
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/human"
)

// These say why a circuit acted, in words for an operator.

func streakReason(n int) string {
	return "opened after " + human.Count(n, "failure") + " in a row"
}

func runReason(n int, h *history) string {
	if !h.known {
		return streakReason(n) + "; no call has succeeded yet"
	}
	return fmt.Sprintf("%s; usually %s fail", streakReason(n), human.Percent(h.usualRate()))
}

func failuresReason(sum counts, r *rules) string {
	return fmt.Sprintf("opened after %d of %d calls failed; circuit.failure_rate is %s", sum[failures], sum[calls], human.Percent(r.FailureRate))
}

func slowReason(sum counts, r *rules) string {
	return fmt.Sprintf("opened after %d of %d calls took over %s; circuit.slow_rate is %s",
		sum[slowCalls], sum[calls], human.Duration(r.SlowCall), human.Percent(r.SlowRate))
}

func holdReason(p *pulse) string {
	return fmt.Sprintf("holding new calls: %s unanswered; answers usually take at most %s",
		human.Count(int(p.unanswered()), "call"), human.Duration(time.Duration(p.peak.Load())))
}

func silenceReason(p *pulse, silent time.Duration) string {
	return fmt.Sprintf("opened after %s went unanswered for %s; answers usually take at most %s",
		human.Count(int(p.unanswered()), "call"), human.Duration(silent), human.Duration(time.Duration(p.peak.Load())))
}

func closedReason(after time.Duration) string {
	return "closed after " + human.Duration(after) + ": the dependency answers again"
}

const (
	probingReason   = "half-open: the next calls are probes"
	reopenedReason  = "opened again: a probe failed"
	forcedReason    = "forced open by circuit.mode"
	resetReason     = "closed by a reset"
	forgottenReason = "closed: no call has come for 5 minutes"
)
