package hedge

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/route"
)

// Hedger decides when to hedge. It is safe for concurrent use. The zero Hedger must be
// configured before it is used.
type Hedger struct {
	plan  atomic.Pointer[plan]
	guard guard.Guard
	mu    sync.Mutex // orders changes of the plan

	// These serve the races that come with no Call.
	route route.History
	host  Host
}

// plan is the settings, and the state that passes from one set of them to the next.
type plan struct {
	Settings
	clock    *clock.Clock
	quantile *quantile // nil until Enabled has been set
}

// New returns a Hedger. s.Enabled must be set, or s.Overdue must be [All].
func New(s Settings) (*Hedger, error) {
	h := new(Hedger)
	if err := cmp.Or(h.Configure(s), check.On("hedge.enabled", "Enabled", s.Enabled || s.Overdue == All)); err != nil {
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
	next := plan{Settings: s}
	if old := h.plan.Load(); old != nil {
		next.clock, next.quantile = old.clock, old.quantile
	} else {
		next.clock = clock.New()
	}
	if s.Enabled {
		if next.quantile == nil {
			next.quantile = new(quantile)
		}
		next.quantile.take(s.Quantile)
	}
	h.plan.Store(&next)
	return nil
}

// Delay returns the delay in force under [Settings.Enabled], or false if there is none:
// while that is off, and until the quantile has 32 calls to go by.
func (h *Hedger) Delay() (time.Duration, bool) {
	if p := h.plan.Load(); p.Enabled && p.delay() != clock.Never {
		return p.delay(), true
	}
	return 0, false
}

func (p *plan) delay() time.Duration {
	if p.Delay > 0 {
		return p.Delay
	}
	return p.quantile.get()
}

// Call describes an attempt whose first run its caller makes as a plain one, so that it
// costs next to nothing unless it is slow. The caller asks [Hedger.Due], and turns to [Do]
// only if that time comes. Times are readings of the clock of Route.
type Call struct {
	// Route is the history of such calls. The caller records each success in it. Required.
	Route *route.History
	// Host is shared by all calls to the dependency. Required.
	Host *Host
	// Read says that the call has no effect on the dependency.
	Read bool
	// Began is when the first run began.
	Began time.Duration
	// Deadline is when the call's time ends, or the longest Duration.
	Deadline time.Duration
}

// Due returns when c may first need a further run, or the longest Duration for never. It
// takes no lock.
func (h *Hedger) Due(c *Call) time.Duration { return h.plan.Load().due(c) }

func (p *plan) due(c *Call) time.Duration {
	due := clock.Never
	switch {
	case p.Enabled:
		due = clock.Add(c.Began, p.delay())
	case p.Overdue == All || p.Overdue != Off && c.Read:
		due = clock.Add(c.Began, c.overdueAfter())
	}
	if due >= c.Deadline {
		return clock.Never
	}
	return due
}

// Record gives the quantile the time that a successful call took. [Do] does so for its
// own: where a hedge won, the time is less than the first run would have taken but still
// above the quantile, which therefore stays true.
func (h *Hedger) Record(took time.Duration) {
	if p := h.plan.Load(); p.Enabled && p.Delay == 0 {
		p.quantile.add(took, p.Quantile)
	}
}
