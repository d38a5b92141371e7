package bulkhead

import (
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/human"
)

// This file connects the learned limit's pure state to the bulkhead's counters,
// its clock and those who listen. The lock is held throughout.

// gauges reads the counters.
func (b *Bulkhead) gauges(now time.Duration) gauges {
	n := b.count.load()
	b.taken += n.taken().since(number(b.taken))
	return gauges{
		now: now.Seconds(), running: float64(n.running()), waiting: float64(b.queued.Load()), taken: b.taken,
		full: !n.below(b.limit.Load(), b.total.Load()),
	}
}

// whole returns the whole number of a call that was sent before the latest gauges.
func (b *Bulkhead) whole(n number) int64 { return b.taken - number(b.taken).since(n) }

// step gives the learned limit an event about call n, with all that the meter has
// gathered.
func (b *Bulkhead) step(now time.Duration, e event, n *number) {
	s := b.learned
	if s == nil {
		return
	}
	successes, sum := unpack(b.meter.successes.Swap(0))
	newest, took := unpack(b.meter.newest.Swap(0))
	x := sample{gauges: b.gauges(now), answers: float64(successes), sum: sum, progress: b.progress.Swap(false), event: e}
	if took > 0 {
		x.newest = mark{b.whole(newest), took}
	}
	if n != nil {
		x.event.number = b.whole(*n)
	}
	if s.stage != watching {
		x.wall = float64(time.Now().UnixMicro()) / 1e6
	}
	was := s.stage
	s.step(x)
	if x.answers > 0 {
		b.delay.Succeeded(seconds(s.usualLatency()))
	}
	b.meter.dueAt.Store(int64(now + seconds(min(tick, tickShare*s.callers.budget()))))
	if (was == shedding) != (s.stage == shedding) {
		b.announce(s.stage == shedding, s.reason())
	}
	if was != s.stage {
		b.publish()
	}
}

// news is the latest change, with the error of those whom it refuses.
type news struct {
	reason string
	at     time.Time
	err    error
}

// refusal returns the error for a caller who is refused now.
func (b *Bulkhead) refusal() error {
	switch {
	case b.learned != nil && b.learned.stage == shedding:
		return b.latest.err
	case b.learned != nil && b.learned.stage == holding && !b.learned.last.full:
		return errHeld
	}
	return ErrFull
}

// announce records why a learned limit has come into force, or has been lifted.
func (b *Bulkhead) announce(lowered bool, reason string) {
	if lowered && b.settings.Mode == Observe {
		reason += " (observed only)"
	}
	b.latest = &news{reason, time.Now(), fmt.Errorf("%w: %s", ErrFull, reason)}
	if b.options.OnChange != nil {
		b.changes.Push(Change{Lowered: lowered, Reason: reason})
		b.changed = true
	}
}

func (s *state) usualLatency() float64 {
	if s.stage == shedding {
		return s.control.base
	}
	return s.dependency.usual.value()
}

// reason puts the cause into words.
func (s *state) reason() string {
	words := func(t float64) string { return human.Duration(seconds(t)) }
	switch s.cause {
	case tooSlow:
		if s.callers.budget() >= endless {
			return fmt.Sprintf("overloaded: %d callers were waiting for their turn", Ceiling)
		}
		if s.proof.slowest == 0 {
			return fmt.Sprintf("overloaded: calls were timing out after %s", words(s.callers.budget()))
		}
		return fmt.Sprintf("overloaded: calls that usually take %s were taking %s, and callers wait for only %s",
			words(s.control.base), words(s.proof.slowest), words(s.callers.budget()))
	case unanswered:
		return fmt.Sprintf("overloaded or stuck: no call was answered for %s", words(s.last.now-s.dependency.heardAt))
	case callersWait:
		return "no longer refusing: the callers slow down when they have to wait"
	case unused:
		return "no longer overloaded: the calls have stopped"
	}
	return "no longer overloaded: the dependency keeps up with its callers"
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }
