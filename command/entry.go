package command

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/route"
)

// entry is what the commands of one name share.
type entry struct {
	reg    *Registry
	name   string
	group  *group
	hedger hedge.Hedger
	routes route.Table
	// nextBlindCut is when history may next cut a write though no later call was answered.
	nextBlindCut atomic.Int64
	snapshot     atomic.Pointer[snapshot]
	closures     closures
	abilities    atomic.Uint32             // of all the commands of this name together
	rejected     atomic.Pointer[errs.Call] // the latest rejection, for reuse

	abandoned atomic.Int64
	streams   atomic.Int64
	counts    [events.NumKinds]atomic.Uint64
	endings   [numEndings]atomic.Uint64
	latency   latencyRecorder
}

func newEntry(name string, g *group) *entry { return &entry{reg: g.reg, name: name, group: g} }

// ConfigureGroup implements levels.Member.
func (e *entry) ConfigureGroup(s *config.Settings) { e.group.configure(s) }

// Configure implements levels.Member.
func (e *entry) Configure(s *config.Settings, retriesStopped bool) {
	old := e.snapshot.Load()
	hedging := s.Hedge
	if retriesStopped || s.Timeout.Inline && hedging.Overdue != hedge.All { // a race leaves runs behind
		hedging.Overdue = hedge.Off
	}
	_ = e.hedger.Configure(hedging) // it is valid
	e.snapshot.Store(e.newSnapshot(*s))
	if old == nil || old.Settings == *s {
		return
	}
	wanted := e.count(events.SettingsChanged)
	if !wanted {
		return
	}
	var changes []events.Change
	for name, value := range config.Changed(&old.Settings, s).All() {
		changes = append(changes, events.Change{Key: name, From: Must(config.LookupKey(name)).Format(&old.Settings), To: value})
	}
	e.reg.bus.Queue(events.Event{Kind: events.SettingsChanged, Command: e.name, Time: time.Now(), Changes: changes})
}

// An ending is counted in one step, and stands for the counts of its kinds.
const (
	endSucceeded = iota
	endCached
	endStale
	endFallback
	endFailed
	endCanceled
	endPutOff
	numEndings
)

// endingKinds has each ending's final kind first.
var endingKinds = [numEndings][]events.Kind{
	endSucceeded: {events.CallSucceeded},
	endCached:    {events.CallSucceeded, events.CacheHit},
	endStale:     {events.CallDegraded, events.CacheStale},
	endFallback:  {events.CallDegraded, events.FallbackSucceeded},
	endFailed:    {events.CallFailed},
	endCanceled:  {events.CallCanceled},
	endPutOff:    {events.CallPutOff},
}

// snapshot is the immutable settings that one call reads, with what follows
// from them worked out.
type snapshot struct {
	config.Settings
	total        time.Duration // clock.Never if none
	inline       bool
	chaos        bool
	spendsBudget bool
	retry        *retrypolicy.Rules
	cacheOffs    int // how often the cache has been switched off
}

func (e *entry) newSnapshot(s config.Settings) *snapshot {
	next := &snapshot{
		Settings:     s,
		total:        clock.Never,
		inline:       s.Timeout.Inline || !s.Timeout.Enabled,
		chaos:        s.Chaos.Enabled && e.reg.allowsChaos,
		retry:        &retrypolicy.Rules{Settings: s.Retry},
		spendsBudget: s.Retry.Enabled || s.Hedge.Enabled || s.Hedge.Overdue == hedge.All,
	}
	if s.Timeout.Enabled {
		next.total = cmp.Or(s.Timeout.Total, clock.Never)
	}
	if old := e.snapshot.Load(); old != nil {
		next.cacheOffs = old.cacheOffs
		if old.Cache.Enabled && !s.Cache.Enabled {
			next.cacheOffs++
		}
	}
	return next
}

// rejection names the command in a layer's refusal. A flood of refusals for one
// reason shares one error.
func (e *entry) rejection(partition string, reason error) error {
	last := e.rejected.Load()
	if last == nil || last.Err != reason || last.Partition != partition { //nolint:errorlint // identity is meant
		last = &errs.Call{Command: e.name, Partition: partition, Err: reason, NotRun: true}
		e.rejected.Store(last)
	}
	return last
}

// count counts an event, and reports whether anybody listens for it.
func (e *entry) count(kind events.Kind) bool {
	e.counts[kind].Add(1)
	return e.reg.bus.Wants(kind)
}

func (e *entry) logPanic(p *PanicError) { e.reg.guard.Log("command "+e.name, p) }
