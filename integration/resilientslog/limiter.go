package resilientslog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/ops/telemetry"
)

const (
	period = 10 * time.Second
	room   = 20 // subjects of one topic in a period
)

// limiter lets the first event of a subject through, and holds its repeats
// until the period ends. It has a timer only while it knows a subject.
type limiter struct {
	out   output
	guard guard.Guard

	mu       sync.Mutex // never held while logging
	held     map[subject]*repeats
	used     [numTopics]int
	overflow [events.NumKinds]int
	seen     uint64 // numbers the events
	timer    *time.Timer
	stopped  bool
}

// subject is what like events have in common.
type subject struct {
	kind            events.Kind
	command, detail string
	ran             bool // so that a flood of rejections does not hide the dependency's own error
}

type repeats struct {
	count  int
	latest events.Event
	number uint64 // of latest
}

func subjectOf(e *events.Event) subject {
	s := subject{kind: e.Kind, command: e.Command, ran: e.Attempt > 0}
	switch e.Kind {
	case events.CircuitOpened, events.CircuitClosed:
		s.detail = e.Partition
	case events.SettingsChanged:
		s.detail = e.String()
	case events.SettingsRejected:
		s.detail = telemetry.ErrorText(e.Err)
	}
	return s
}

func (l *limiter) observe(ctx context.Context, e events.Event) {
	if l.out.wants(ctx, e.Kind) && l.admit(subjectOf(&e), &e) {
		l.out.event(ctx, &e, 1)
	}
}

// admit reports whether e is to be logged now, and otherwise counts it.
func (l *limiter) admit(s subject, e *events.Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen++
	switch r, topic := l.held[s], lines[s.kind].topic; {
	case l.stopped:
	case r != nil:
		r.count, r.latest, r.number = r.count+1, *e, l.seen
	case l.used[topic] == room:
		l.overflow[s.kind]++
	default:
		l.held[s] = &repeats{}
		if l.used[topic]++; l.timer == nil {
			l.timer = time.AfterFunc(period, l.flush)
		}
		return true
	}
	return false
}

// flush ends a period and logs what it held.
func (l *limiter) flush() {
	owed, overflow := l.endPeriod()
	slices.SortFunc(owed, func(a, b repeats) int { return cmp.Compare(a.number, b.number) })
	l.guard.Contain("a log handler", func() {
		for _, r := range owed {
			l.out.event(context.Background(), &r.latest, r.count)
		}
		l.out.overflow(&overflow)
	})
}

// endPeriod forgets the subjects that went quiet. After an overflow it forgets
// all, so that the same few cannot keep the room for ever.
func (l *limiter) endPeriod() (owed []repeats, overflow [events.NumKinds]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	overflow, l.overflow = l.overflow, overflow
	crowded := overflow != l.overflow
	for s, r := range l.held {
		if r.count > 0 {
			owed = append(owed, *r)
		}
		if r.count == 0 || crowded || l.stopped {
			delete(l.held, s)
			l.used[lines[s.kind].topic]--
		}
		*r = repeats{}
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	if l.timer = nil; len(l.held) > 0 {
		l.timer = time.AfterFunc(period, l.flush)
	}
	return owed, overflow
}

func (l *limiter) stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.flush()
}
