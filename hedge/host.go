package hedge

import (
	"fmt"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/human"
	"github.com/resilient/resilient/route"
)

// Host is what the races of one dependency share. A call that is not overdue never touches
// it. It is safe for concurrent use, and its zero value is ready.
type Host struct {
	mu sync.Mutex

	// While no later call has been answered, only the call that has the turn is raced. If
	// that was in vain, nobody gets the turn until a newer call of its route has succeeded,
	// or coldWait has passed.
	taken  bool
	inVain time.Duration // when that last happened, or 0

	overdue   int // calls since the last trial
	nextTrial time.Duration

	racedAt        time.Time
	after, slowest time.Duration // slowest is -1 with no history
}

// Stats says why a [Host]'s calls were last raced for being overdue.
type Stats struct {
	// Reason is a sentence, which is empty if no call has been.
	Reason string
	// ReasonAt is when that was.
	ReasonAt time.Time
}

// Stats returns why a call was last raced.
func (h *Host) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.racedAt.IsZero() {
		return Stats{}
	}
	history := "no such call had succeeded yet"
	if h.slowest >= 0 {
		history = "such calls had taken at most " + human.Duration(h.slowest)
	}
	return Stats{
		Reason:   fmt.Sprintf("a call had no answer after %s, and %s, so it was sent once more", human.Duration(h.after), history),
		ReasonAt: h.racedAt,
	}
}

func (h *Host) noteRace(after time.Duration, r *route.History) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.racedAt, h.after, h.slowest = time.Now(), after, r.Slowest()
	if r.Successes() == 0 {
		h.slowest = -1
	}
}

// wantsTrial counts an overdue call, and reports whether it is to wait as if it had no history.
func (h *Host) wantsTrial(now time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.overdue++
	if h.overdue < trialEvery || now < h.nextTrial {
		return false
	}
	h.overdue, h.nextTrial = 0, now+trialGap
	return true
}

// takeTurn is for a call whose route has this front.
func (h *Host) takeTurn(now, front time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.taken || h.inVain > front && now-h.inVain < coldWait {
		return false
	}
	h.taken = true
	return true
}

func (h *Host) returnTurn(now time.Duration, inVain bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.taken = false
	if inVain {
		h.inVain = now
	}
}
