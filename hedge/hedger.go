package hedge

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

const (
	remembered = 512 // latencies that the quantile is taken from
	refresh    = 32  // new ones between two takings, and before the first
)

// Hedger decides when to hedge. It is safe for concurrent use.
type Hedger struct {
	guard guard.Guard

	mu       sync.Mutex
	settings Settings
	recent   []time.Duration // a ring, once it is full
	seen     int
	quantile time.Duration
}

// New returns a Hedger. s.Enabled must be set.
func New(s Settings) (*Hedger, error) {
	h := &Hedger{quantile: clock.Never}
	if err := cmp.Or(h.Configure(s), check.On("hedge.enabled", "Enabled", s.Enabled)); err != nil {
		return nil, err
	}
	return h, nil
}

// Configure changes the settings and keeps the latencies seen so far.
func (h *Hedger) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settings = s
	h.takeQuantile()
	return nil
}

// Delay returns the delay in force, or false if nothing would be hedged: while
// off, and until the quantile has 32 calls to go by.
func (h *Hedger) Delay() (time.Duration, bool) {
	if delay, _ := h.plan(); delay != clock.Never {
		return delay, true
	}
	return 0, false
}

func (h *Hedger) plan() (delay time.Duration, hedges int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.settings.Enabled:
		return clock.Never, 0
	case h.settings.Delay > 0:
		return h.settings.Delay, h.settings.Max
	}
	return h.quantile, h.settings.Max
}

// record takes the time from a race's start to its win. Where a hedge won, that
// is less than the first run would have taken but still above the quantile,
// which therefore stays true.
func (h *Hedger) record(took time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.recent) < remembered {
		h.recent = append(h.recent, took)
	} else {
		h.recent[h.seen%remembered] = took
	}
	// Sorting is expensive, so it is done less often once the ring is full and changes slowly.
	h.seen++
	if h.seen%refresh == 0 && (h.seen < remembered || h.seen%(4*refresh) == 0) {
		h.takeQuantile()
	}
}

func (h *Hedger) takeQuantile() {
	if len(h.recent) < refresh || h.settings.Delay > 0 {
		return
	}
	var buffer [remembered]time.Duration
	sorted := buffer[:copy(buffer[:], h.recent)]
	slices.Sort(sorted)
	// One more nanosecond, so that a run that takes exactly this long is not hedged.
	h.quantile = sorted[min(int(h.settings.Quantile*float64(len(sorted))), len(sorted)-1)] + 1
}
